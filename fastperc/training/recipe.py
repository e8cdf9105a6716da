"""Choosing and fitting the features of a new model, and the settings that go with them."""

from collections.abc import Mapping
from typing import NamedTuple

from fastperc.base.parts import Parts
from fastperc.features.pipeline import Features
from fastperc.model.calibration import Calibration
from fastperc.settings import Settings
from fastperc.tables.examples import Examples
from fastperc.tables.schema import Schema


class Recipe(NamedTuple):
    features: Features
    settings: Settings
    calibration: Calibration | None = None


def choose_recipe(examples: Parts[Examples], schema: Schema, given: Mapping[str, object], plain: bool) -> Recipe:
    """From the training rows alone. `given` are the user's settings, and `plain` says what `auto` must come to."""
    settings = Settings.of(**given)
    choice = "plain" if settings.features == "auto" else settings.features
    features = Features.fit(examples, schema, settings, choice)
    return Recipe(features, Settings.of(**{**features.defaults(), **given, "features": choice}))
