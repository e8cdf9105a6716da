"""The families of models."""

from fastperc.learners.kernel.state import KernelState
from fastperc.learners.linear.state import LinearState
from fastperc.learners.protocol import State
from fastperc.settings import Settings

FAMILIES: list[type[State]] = [LinearState, KernelState]


def family_for(settings: Settings) -> type[State]:
    return KernelState if settings.kernel else LinearState
