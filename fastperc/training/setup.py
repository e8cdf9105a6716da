"""From labelled rows to the start of a run: first the split, and only then features, scaling and a state."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fastperc.base import limits
from fastperc.base.arrays import Array, frozen
from fastperc.base.parts import Local, Parts, only
from fastperc.errors import SettingsError
from fastperc.features.dataset import Dataset
from fastperc.features.numbers import Numbers
from fastperc.features.pipeline import Features
from fastperc.features.profile import Profile
from fastperc.features.scaling import fit_scaling, followed
from fastperc.learners.epochs import class_weights, weight_unit
from fastperc.learners.families import family_for
from fastperc.learners.linear.state import Initial, LinearState
from fastperc.learners.protocol import State
from fastperc.model.record import Record
from fastperc.settings import Settings, resumed
from fastperc.tables.examples import Examples
from fastperc.tables.schema import Schema
from fastperc.training import holdout
from fastperc.training.recipe import Recipe, choose_recipe, resumed_recipe

_CALIBRATION_HOLDOUT = 0.1


@dataclass(frozen=True)
class Job:
    """What the user asks for."""

    given: Mapping[str, object]  # settings
    earlier: Record | None = None  # to go on from
    initial: Initial | None = None
    has_validation: bool = False  # whether validation rows come from elsewhere
    streaming: bool = False  # whether the rows are one batch of a stream

    def settings(self) -> Settings:
        """As far as they are known before the rows are."""
        return resumed(self.earlier.settings, self.given) if self.earlier else Settings.of(**self.given)


@dataclass(frozen=True)
class Setup:
    """All that a run starts from."""

    start: Record  # the model before the run's first epoch
    training: Parts[Dataset]
    whole: Parts[Dataset]  # with the rows that are held out
    held_out: Dataset | None
    class_weights: Array
    same_validation: bool  # whether an earlier run's validation figures may be of the same rows


def set_up(job: Job, schema: Schema, examples: Parts[Examples], settings: Settings) -> Setup:
    earlier, local = job.earlier, only(examples)
    fraction = _holdout_fraction(settings, job.has_validation)
    split = holdout.draw(local, fraction, settings.seed, earlier) if local and fraction else None
    training_rows = Local([local.where(~split.mask)]) if local and split else examples

    if earlier is None:
        recipe, places = _new_recipe(job, training_rows, schema), None
    else:
        features, places = earlier.features.extended(training_rows)
        recipe = resumed_recipe(earlier, features, training_rows, schema, settings, "epochs" in job.given)
    features, settings = recipe.features, recipe.settings
    limits.check(features.width, limits.FEATURES, "features")
    limits.check(schema.labels.outputs * features.width, limits.WEIGHTS, "weights (classes times features)")

    whole = examples.map(partial(Dataset, features=features, threads=settings.threads if local else 1))
    data = only(whole)
    training = Local([data.where(~split.mask)]) if data and split else whole
    weights = class_weights(training_rows, schema.labels, settings)
    if earlier is None:
        state = _blank_state(job, training, schema, features, settings)
        unit = weight_unit(training_rows, weights) if settings.counts_usual_steps(state.scaling.kind) else 1.0
        start = Record(schema, features, settings, state, 0, weight_unit=unit, profile=training_rows.first(Profile.of))
    else:
        start = _grown(earlier, schema, features, places, settings)
        start = _following(start, training) if job.streaming else start
    learned = split.learned if split else start.learned
    return Setup(
        start=replace(start, calibration=recipe.calibration, learned=learned, trial=recipe.trial),
        training=training,
        whole=whole,
        held_out=data.where(split.mask) if data and split else None,
        class_weights=frozen(weights / start.weight_unit),
        same_validation=not (split and split.is_new),
    )


def _holdout_fraction(settings: Settings, has_validation: bool) -> float | None:
    if has_validation:
        if settings.holdout:
            raise SettingsError("--holdout and --validation both provide validation rows. Give one of them.")
        return None
    fraction = settings.holdout or (_CALIBRATION_HOLDOUT if settings.calibrate else None)
    if fraction is None and settings.patience and settings.tol is None:
        raise SettingsError(
            "--patience watches validation rows, never the test rows. Add --holdout 0.1 or --validation FILE."
        )
    return fraction


def _new_recipe(job: Job, examples: Parts[Examples], schema: Schema) -> Recipe:
    recipe = choose_recipe(examples, schema, job.given, plain=job.streaming or job.initial is not None)
    numbers = recipe.features.numbers
    if job.initial is not None and numbers is not None and numbers.used is not None:  # its weights are for all columns
        return recipe._replace(features=Features([Numbers(schema.numeric)]))
    return recipe


def _blank_state(job: Job, data: Parts[Dataset], schema: Schema, features: Features, settings: Settings) -> State:
    initial = job.initial
    scaling = (initial and initial.scaling) or fit_scaling(data, settings, features.gains(), job.streaming)
    state = family_for(settings).blank(data, scaling, settings, len(schema.labels.names), features.width)
    return state.starting_from(initial) if initial and isinstance(state, LinearState) else state


def _grown(earlier: Record, schema: Schema, features: Features, places: Array | None, settings: Settings) -> Record:
    """The model among the classes and features that new rows have brought. Its own features stand at `places`."""
    old, new = earlier.schema.labels, schema.labels

    def grown(state: State) -> State:
        if old.names != new.names:
            state = state.with_classes(np.array([new.names.index(name) for name in old.names]), len(new.names))
        if places is not None:
            state = state.with_features(
                places, state.scaling.among(places, features.width, features.gains()), features.width
            )
        return state

    fields = {"schema": schema, "features": features, "settings": settings}
    fields |= {"state": grown(earlier.state), "latest": earlier.latest and grown(earlier.latest)}
    return Record(**{name: fields.get(name, getattr(earlier, name)) for name in Record.__dataclass_fields__})  # type: ignore[arg-type]


def _following(start: Record, data: Parts[Dataset]) -> Record:
    """The model with its scaling brought up to date with the next rows of a stream."""
    state = start.latest or start.state
    state = state.with_scaling(followed(state.scaling, data, start.settings, start.features.gains()), start.settings)
    return replace(start, latest=state) if start.latest else replace(start, state=state)
