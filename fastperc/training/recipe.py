"""Choosing and fitting the features of a new model, and the settings that go with them."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import xxhash

from fastperc.base.notes import warn
from fastperc.base.parts import Parts
from fastperc.errors import SettingsError
from fastperc.features.crosses.inputs import ranked_categories
from fastperc.features.crosses.transform import STYLES, can_cross, require_dense
from fastperc.features.pipeline import Features
from fastperc.features.registry import TRANSFORMS
from fastperc.features.sampling import on_sample
from fastperc.learners.epochs import class_weights
from fastperc.model.calibration import Calibration, log_weights_of
from fastperc.model.record import Estimate, Record, Trial
from fastperc.settings import Settings
from fastperc.tables.examples import Examples
from fastperc.tables.schema import Schema
from fastperc.training.trial import MOST_EPOCHS, PLAIN, Terms, measure_again, run_trial, settings_for

_MOST_CLASSES = 500  # for a trial: beyond, the sample has too few rows of each, and crosses too many weights
_MANY_PIXELS = 256
_VISITS = 600_000  # rows times epochs, beyond which a large table gains little from more than the fewest
_FEWEST_EPOCHS = 3
_MOST_SHARDS = 8  # that are made up for with more epochs
_SHARED = [kind for kind in TRANSFORMS["crosses"] if kind in TRANSFORMS["plain"]]


class Recipe(NamedTuple):
    features: Features
    settings: Settings
    calibration: Calibration | None = None
    trial: Trial | None = None


class _Identity(NamedTuple):
    rows: int
    shards: int
    digest: str  # of the labels


def choose_recipe(examples: Parts[Examples], schema: Schema, given: Mapping[str, object], plain: bool) -> Recipe:
    """From the training rows alone. `given` are the user's settings, and `plain` says what `auto` must come to."""
    settings = Settings.of(**given)
    if settings.features == "crosses":
        _require_crossable(examples, settings)
    if not plain and _wants_trial(examples, schema, settings):
        return _tried(examples, schema, given, settings)
    return _untried(examples, schema, given, settings)


def _require_crossable(examples: Parts[Examples], settings: Settings) -> None:
    for option, is_given in [
        ("--kernel", settings.kernel),
        ("--classic", settings.classic),
        ("--scale", settings.scale != "auto"),
    ]:
        if is_given:
            raise SettingsError(f"{option} does not apply with --features crosses. Drop one of the two.")
    require_dense(examples)


def _wants_trial(examples: Parts[Examples], schema: Schema, settings: Settings) -> bool:
    if len(schema.labels.names) > _MOST_CLASSES:
        return False
    if settings.features != "auto":
        return settings.features == "crosses"
    if schema.columns is None or settings.classic or settings.kernel or settings.scale != "auto":
        return False
    return not examples.first(_is_like_pixels)


def _is_like_pixels(examples: Examples) -> bool:
    """Any two signs of three. A table may well have 100 unnamed columns, or a few of bytes."""
    schema = examples.schema
    if not schema.only_numbers:
        return False
    are_bytes = examples.tables[0].dtype_of(schema.number_columns) == np.uint8
    return [schema.picture_shape() is not None, schema.numeric >= _MANY_PIXELS, are_bytes].count(True) >= 2


def _untried(examples: Parts[Examples], schema: Schema, given: Mapping[str, object], settings: Settings) -> Recipe:
    choice = "plain" if settings.features == "auto" else settings.features
    features = Features.fit(examples, schema, settings, choice)
    return Recipe(features, settings_for(features, {**given, "features": choice}))


def _tried(examples: Parts[Examples], schema: Schema, given: Mapping[str, object], settings: Settings) -> Recipe:
    rows, shards, digest = _identity(examples)
    shared = [one for kind in _SHARED for one in kind.fit(examples, schema, settings)]
    categories = ranked_categories(examples, schema) if can_cross(schema) else None
    terms = Terms(given, class_weights(examples, schema.labels, settings), categories, shared)
    verdict = on_sample(examples, settings.seed, partial(run_trial, terms=terms))
    if verdict is None:  # the scores then pass for log odds, for want of any row to check them on
        unchecked = Calibration(1.0, [0.0] * len(terms.class_weights), log_weights_of(terms.class_weights))
        return _untried(examples, schema, given, settings)._replace(calibration=unchecked)

    if verdict.crosses is None:
        features = Features.fit(examples, schema, settings, "plain", shared)
    else:
        features = Features([verdict.crosses, *shared])
    best = verdict.epochs if verdict.chosen == PLAIN else _epochs_for(verdict.epochs, rows, shards)
    epochs = settings.epochs if "epochs" in given or _picks_its_epoch(settings) else best
    choice = "plain" if verdict.crosses is None else "crosses"
    is_measured = epochs <= MOST_EPOCHS if "epochs" in given else epochs == best
    estimate = Estimate(verdict.accuracy, epochs) if is_measured else None
    trial = Trial(verdict.chosen, best, verdict.entrants, verdict.held_out, digest, estimate)
    return Recipe(features, replace(verdict.settings, features=choice, epochs=epochs), verdict.calibration, trial)


def _picks_its_epoch(settings: Settings) -> bool:
    return bool(settings.patience or settings.tol is not None or settings.keep_best)


def _epochs_for(best: int, rows: int, shards: int) -> int:
    """From those that were best on the sample. An epoch of mixing takes only as many steps as one shard has rows."""
    return min(best * min(shards, _MOST_SHARDS), max(_FEWEST_EPOCHS, _VISITS * shards // rows))


def _part_identity(examples: Examples) -> tuple[int, bytes]:
    return examples.count, xxhash.xxh3_64_digest(np.ascontiguousarray(examples.own(examples.labels)).data)


def _identity(examples: Parts[Examples]) -> _Identity:
    counts, digests = zip(*examples.each(_part_identity), strict=True)
    return _Identity(sum(counts), len(counts), xxhash.xxh3_64_hexdigest(b"".join(digests)))


def resumed_recipe(
    earlier: Record, features: Features, examples: Parts[Examples], schema: Schema, settings: Settings, given: bool
) -> Recipe:
    """For a model that goes on with these features. `given` says whether the user gave the epochs.

    On the same rows, its trial is repeated for the longer training. On others it keeps its calibration, and has no
    estimate any more.
    """
    trial = earlier.trial
    if not given and not (trial and _picks_its_epoch(settings)):
        usual = trial.epochs if trial else settings_for(features, {"kernel": settings.kernel}).epochs
        settings = replace(settings, epochs=usual)
    calibration = _lasting_calibration(earlier, schema, settings)
    if trial is None:
        return Recipe(features, settings, calibration)
    digest = _identity(examples).digest
    if digest != trial.digest or calibration is None or features.width != earlier.features.width:
        return Recipe(features, settings, calibration, replace(trial, digest="", estimate=None))
    shared = [one for one in features.transforms if type(one) in _SHARED]
    categories = ranked_categories(examples, schema) if trial.chosen in STYLES else None
    weights = class_weights(examples, schema.labels, settings)
    terms = Terms({"seed": settings.seed, "threads": settings.threads}, weights, categories, shared)
    epochs = earlier.history[-1].epoch + settings.epochs
    found = on_sample(
        examples,
        settings.seed,
        partial(measure_again, terms=terms, name=trial.chosen, settings=settings, epochs=epochs),
    )
    estimate = Estimate(found[1], epochs) if found and epochs <= MOST_EPOCHS else None
    if found:  # any cut-off stays
        calibration = replace(found[0], log_weights=calibration.log_weights)
    return Recipe(features, settings, calibration, replace(trial, estimate=estimate))


def _lasting_calibration(earlier: Record, schema: Schema, settings: Settings) -> Calibration | None:
    """New classes and other class weights move the scores by an amount that nothing has measured."""
    has_new_classes = earlier.schema.labels.names != schema.labels.names
    if not has_new_classes and earlier.settings.class_weight == settings.class_weight:
        return earlier.calibration
    if earlier.calibration is not None and not settings.calibrate:
        cause = "new classes" if has_new_classes else "other class weights"
        warn(f"With {cause}, the model's probabilities no longer hold, so it loses them. Train anew to have some.")
    return None
