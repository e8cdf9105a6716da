"""All that the loops know about storage. A new storage is one module of these operations, entered in `STORAGES`.

Weights lie as their rows read them best: `[class, feature]` beside dense rows, and
`[feature, class]` beside all others, where one non-zero then touches one cache line.
"""

from collections.abc import Callable
from types import ModuleType
from typing import Any

from fastperc.base.arrays import Coded, Csr
from fastperc.kernels.jit import by_type, class_of
from fastperc.kernels.storage import coded, dense, screened, sparse

STORAGES: dict[type | None, ModuleType] = {None: dense, Csr: sparse, Coded: coded, screened.Screened: screened}


def _operation(name: str, optional: bool = False) -> Callable[..., Any]:
    def choose(rows: Any, *args: Any) -> Any:
        storage = STORAGES[class_of(rows)]
        return getattr(storage, name, _nothing) if optional else getattr(storage, name)

    return by_type(choose)


def _nothing(rows: object, *args: object) -> None:
    pass


dots = _operation("dots")  # (rows, i, coming, weights, out): row i with every class, while row `coming` loads
axpy = _operation("axpy")  # (rows, i, gains, step, weights, k): add `step` times row i, scaled, to class k
squared_norm = _operation("squared_norm")  # (rows, i, gains): of row i, scaled
centre_dot = _operation("centre_dot")  # (rows, gains, weights, k): the centre with class k
span = _operation("span")  # (rows, i): the range of positions p in row i
entry = _operation("entry")  # (rows, i, p): the column and the value at p

# For fast paths. A storage may leave these out.
fetch = _operation("fetch", True)  # (rows, i): start loading row i
look_ahead = _operation("look_ahead", True)  # (rows, later, soon, weights): start loading what those rows will need
refine = _operation("refine", True)  # (rows, visit, model, strategy, margin): make exact any score that may decide
refresh = _operation("refresh", True)  # (rows, model, k): the weights of class k have changed


def by_layout(by_class: Callable[..., Any], by_feature: Callable[..., Any]) -> Callable[..., Any]:
    """A helper with one form for dense rows and one for all others."""
    return by_type(lambda rows, *args: by_class if class_of(rows) is None else by_feature)
