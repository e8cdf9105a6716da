"""The one validated settings object behind the CLI, `Trainer` and the estimators."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any, NamedTuple

from fastperc.errors import SettingsError


class RuleInfo(NamedTuple):
    """What the rest of the program needs to know of a rule. Its step is in `kernels/rules.py`."""

    title: str
    lr_is_step: bool  # if not, it bounds the step
    margin: float | None  # its default; `None` if that follows from the scaling


RULES = {
    "perceptron": RuleInfo("perceptron", True, None),
    "pa1": RuleInfo("passive-aggressive (PA-I)", False, 1.0),
    "pa2": RuleInfo("passive-aggressive (PA-II)", False, 1.0),
    "logistic": RuleInfo("logistic perceptron", True, math.log(99)),  # beyond it, a step would be under 0.01
}


class MetricInfo(NamedTuple):
    title: str
    attribute: str  # of a `Report`
    form: str  # in which it is printed
    sign: int = 1  # -1 if less is better


METRICS = {
    "accuracy": MetricInfo("accuracy", "accuracy", ".2%"),
    "balanced": MetricInfo("balanced accuracy", "balanced_accuracy", ".2%"),
    "f1": MetricInfo("F1", "f1_score", ".2%"),
    "auc": MetricInfo("AUC", "auc", ".4f"),
    "logloss": MetricInfo("log loss", "log_loss", ".4f", -1),
}
CHOICES: dict[str, tuple[str, ...]] = {
    "features": ("auto", "plain", "crosses", "image"),
    "scale": ("auto", "standard", "common", "none"),
    "rule": tuple(RULES),
    "metric": tuple(METRICS),
    "multiclass": ("joint", "ovr"),
    "penalty": ("l1", "l2", "elasticnet"),
    "kernel": ("rbf", "poly", "linear"),
}
CLASSIC = {"shuffle": False, "average": False, "scale": "common", "lr": 0.0001}
# Settings that may change when training is resumed. The others define the model.
PER_RUN = ("epochs", "class_weight", "patience", "tol", "budget", "threads", "memory")

_TINY = 1e-30
_MOST_DECAY = 1 - 1e-9  # as good as erasing the weights, which a factor on them cannot do
_RANGES: dict[str, tuple[Any, float, float, str]] = {
    "epochs": (Integral, 1, 1e9, "a whole number from 1 to 1,000,000,000"),
    "seed": (Integral, 0, 2**63 - 1, "a whole number from 0 to 2^63 - 1"),
    "patience": (Integral, 1, math.inf, "a whole number, 1 or more"),
    "degree": (Integral, 1, 20, "a whole number from 1 to 20"),
    "budget": (Integral, 1, 2**31 - 1, "a whole number, 1 or more"),
    "threads": (Integral, 1, 4096, "a whole number from 1 to 4,096"),
    "memory": (Integral, 100e6, math.inf, "a size of 100MB or more, such as 500MB or 2GB"),
    "lr": (Real, _TINY, 1e30, "a number over 0"),
    "gamma": (Real, _TINY, 1e30, "a number over 0"),
    "margin": (Real, 0, 1e30, "a number, 0 or more"),
    "alpha": (Real, 0, 1e30, "a number, 0 or more"),
    "tol": (Real, 0, 1e30, "a number, 0 or more"),
    "l1_ratio": (Real, 0, 1, "a number from 0 to 1"),
    "holdout": (Real, _TINY, 1 - 1e-9, "a fraction between 0 and 1"),
    "threshold": (Real, -1e300, 1e300, "a finite number"),
}
_LINEAR_ONLY = ("classic", "rule", "multiclass", "penalty", "intercept", "lr")


def flag(name: str) -> str:
    return "--no-intercept" if name == "intercept" else "--" + name.replace("_", "-")


@dataclass(frozen=True)
class Settings:
    """Build it with `Settings.of`. Each field is the CLI option of the same name; see docs/cli.md."""

    features: str = "auto"
    shape: str | None = None  # of an image, as 28x28 or 32x32x3
    epochs: int = 30
    lr: float = 1.0
    seed: int = 0
    shuffle: bool = True
    average: bool = True
    scale: str = "auto"
    classic: bool = False
    threshold: float | None = None
    positive: Sequence[str] | None = None
    rule: str = "perceptron"
    margin: float | None = None  # see `margin_for`
    multiclass: str = "joint"
    penalty: str | None = None
    alpha: float = 0.0001
    l1_ratio: float = 0.15
    class_weight: str | Mapping[str, float] | None = None
    intercept: bool = True
    holdout: float | None = None
    patience: int | None = None
    tol: float | None = None
    metric: str = "accuracy"
    keep_best: bool = False
    calibrate: bool = False
    kernel: str | None = None
    gamma: float | None = None
    degree: int = 4
    budget: int = 20_000
    threads: int | None = None
    memory: int | None = None

    @classmethod
    def of(cls, **given: Any) -> "Settings":
        """Check the given settings and fill in the rest. `None` stands for "not given"."""
        given = checked(given)
        implied: dict[str, Any] = dict(CLASSIC) if given.get("classic") else {}
        if given.get("kernel") in ("rbf", "poly"):
            implied["epochs"] = 10
        if "patience" in given and "tol" not in given:
            implied["keep_best"] = True
        settings = cls(**implied | given)
        settings._check_together()
        return settings

    def changed(self) -> dict[str, Any]:
        """The settings that differ from the defaults."""
        return {name: value for name, value in vars(self).items() if value != _DEFAULTS[name]}

    def margin_for(self, scaling: str) -> float:
        """Unless it is given: what did best on held-out rows, for features scaled in this way."""
        if self.margin is not None:
            return self.margin
        if self.kernel in ("rbf", "poly"):
            return 1.0
        if (own := RULES[self.rule].margin) is not None:
            return own
        weights = self.class_weight.values() if isinstance(self.class_weight, Mapping) else ()
        return 10 * self.lr * max([1.0, *weights]) if scaling == "standard" else 0.0  # ten of the largest steps

    def counts_usual_steps(self, scaling: str) -> bool:
        """Whether steps are measured against a margin, so that the unit of the weights must be taken out."""
        return RULES[self.rule].lr_is_step and self.margin_for(scaling) > 0

    @property
    def l1_l2(self) -> tuple[float, float]:
        """What each row takes from a weight: an amount (L1) and a share (L2)."""
        share = {"l1": 1.0, "l2": 0.0}.get(self.penalty or "", self.l1_ratio)
        strength = self.lr * self.alpha if self.penalty else 0.0
        return strength * share, min(strength * (1 - share), _MOST_DECAY)

    def _check_together(self) -> None:
        changed = self.changed()
        needs = {
            "shape": (self.features == "image", "--features image"),
            "gamma": (self.kernel in ("rbf", "poly"), "--kernel rbf or --kernel poly"),
            "degree": (self.kernel == "poly", "--kernel poly"),
            "budget": (self.kernel is not None, "--kernel"),
            "alpha": (self.penalty is not None, "--penalty"),
            "l1_ratio": (self.penalty == "elasticnet", "--penalty elasticnet"),
        }
        for name, (met, what) in needs.items():
            if name in changed and not met:
                raise SettingsError(f"{flag(name)} applies only with {what}.")
        for name in _LINEAR_ONLY:
            if self.kernel and name in changed:
                raise SettingsError(f"{flag(name)} does not apply with --kernel. Drop one of the two.")
        if self.threshold is not None and self.positive is not None:
            raise SettingsError("--threshold and --positive both make the task binary. Give one of them.")
        if not RULES[self.rule].lr_is_step and self.margin == 0:
            raise SettingsError(f"--rule {self.rule} needs a --margin over 0, or it never takes a step.")


_DEFAULTS = {field.name: field.default for field in fields(Settings)}


def checked(given: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that were given, each checked on its own."""
    if unknown := given.keys() - _DEFAULTS.keys():
        raise SettingsError(f"There is no setting {min(unknown)!r}. The settings are: {', '.join(_DEFAULTS)}.")
    return {name: _checked(name, value) for name, value in given.items() if value is not None}


def conflicts(earlier: Settings, given: Mapping[str, Any]) -> list[str]:
    """Which of the given settings would make a resumed model another one."""
    differing = [name for name, value in given.items() if name not in PER_RUN and value != getattr(earlier, name)]
    return [name for name in differing if (name, given[name]) != ("features", "auto")]


def resumed(earlier: Settings, given: Mapping[str, Any]) -> Settings:
    if names := conflicts(earlier, given):
        name = names[0]
        raise SettingsError(
            f"{flag(name)} is {getattr(earlier, name)} in the model, and cannot become {given[name]} when it is "
            "resumed. Drop the option, or train anew."
        )
    return Settings.of(**vars(earlier) | {"epochs": None, **given, "features": earlier.features})


def _checked(name: str, value: Any) -> Any:
    """The value in its plain Python form, so that settings compare and save alike from every door."""
    plain: Any = _bytes(value) if name == "memory" and isinstance(value, str) else value
    if name in _RANGES:
        kind, low, high, wanted = _RANGES[name]
        if isinstance(plain, kind) and not isinstance(plain, bool) and low <= plain <= high:
            return int(plain) if kind is Integral else float(plain)
    elif name in CHOICES:
        wanted = "one of " + ", ".join(CHOICES[name])
        if isinstance(value, str) and value in CHOICES[name]:
            return value
    elif name == "shape":
        wanted = "a height and a width, and perhaps channels, such as 28x28 or 32x32x3"
        text = "x".join(map(str, value)) if isinstance(value, tuple | list) else str(value).lower()
        if re.fullmatch(r"[1-9]\d{0,5}(?:x[1-9]\d{0,5}){1,2}", text):
            return text
    elif name == "positive":
        labels = value.split(",") if isinstance(value, str) else value
        return [str(label).strip() for label in (labels if hasattr(labels, "__iter__") else [labels])]
    elif name == "class_weight":
        wanted = "'balanced', or weights of 0 or more by class, such as spam=5,ham=1"
        if weights := _class_weights(value):
            return weights
    else:
        wanted = "true or false"
        if value in (True, False):
            return bool(value)
    raise SettingsError(f"{flag(name)} must be {wanted}, not {value!r}.")


def _bytes(text: str) -> int | None:
    match = re.fullmatch(r"(\d+(?:\.\d+)?) *([KMGT]?)(I?)B?", text.strip().upper())
    if not match:
        return None
    return int(float(match[1]) * (1024 if match[3] else 1000) ** " KMGT".index(match[2] or " "))


def _class_weights(value: Any) -> str | dict[str, float] | None:
    if isinstance(value, str) and value == "balanced":
        return value
    try:
        pairs = [part.rsplit("=", 1) for part in value.split(",")] if isinstance(value, str) else value.items()
        weights = {str(label).strip(): float(weight) for label, weight in pairs}
    except (AttributeError, TypeError, ValueError):
        return None
    return weights if all(0 <= weight <= 1e30 for weight in weights.values()) else None
