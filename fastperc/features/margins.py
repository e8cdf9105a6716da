"""The margin and epochs that a transform proposes. They were tuned for the perceptron's rule, and suit no other."""

from fastperc.settings import Settings


def proposed_margin(steps: float, settings: Settings) -> float | None:
    """A margin of so many steps, or `None` if the learner is best left with its own defaults."""
    is_tuned = settings.rule == "perceptron" and settings.scale != "standard"
    return steps * settings.lr if is_tuned and not settings.kernel and not settings.classic else None
