"""Bringing the contents of an older model file to the next format. Each step is written in terms of files alone."""

from collections.abc import Callable

import numpy as np

from fastperc.base.arrays import Array
from fastperc.base.stored import Json, need


def _from_format_1(meta: Json, arrays: dict[str, Array]) -> Json:
    """Its schema held the numbers' means and the categories, which are now transforms."""
    old, settings = meta["schema"], meta["settings"]
    columns, transforms = old["columns"], []
    if old["numeric"]:
        arrays["means"] = np.array(old["means"], np.float64)
        transforms.append({"type": "Numbers", "width": old["numeric"], "means": "means" if old["means"] else None})
    places = [j for j, role in enumerate(columns["roles"] if columns else []) if role == "category"]
    for j, levels in zip(places, old["categories"], strict=True):
        transforms.append({"type": "Categories", "column": j, "levels": levels, "verbatim": True})
    need(not columns or columns["rival"] is None, "the list of columns")
    schema = {
        "labels": old["labels"] | {"verbatim": True},
        "numeric": old["numeric"],
        "columns": columns and {name: columns[name] for name in ("names", "roles", "named")},
        "image": old["image"],
        "indexed": columns is None and old["image"] is None,
    }

    def named(prefix: str, *fields: str) -> Json:
        return {field: f"{prefix}.{field}" for field in fields if f"{prefix}.{field}" in arrays}

    def state(name: str) -> Json:
        common = meta[name] | {"scaling": meta["scaling"] | named("scaling", "gain", "centre")}
        if not settings["kernel"]:
            return common | {"type": "LinearState"} | named(name, "weights", "bias", "sums", "bias_sums", "paid")
        found = (
            common | {"type": "KernelState"} | named(name, "support", "origins", "rows", "classes", "steps", "clocks")
        )
        if "support" not in found:
            width = old["numeric"] + sum(map(len, old["categories"]))
            shape = [len(arrays[f"{name}.origins"]), width]
            found["support"] = {"type": "Csr", "shape": shape} | named(f"{name}.support", "values", "indices", "starts")
        return found

    calibration = meta["calibration"]
    if calibration is not None:  # its labels followed the scores, whatever the offsets
        calibration = calibration | {"log_weights": [-offset for offset in calibration["offsets"]]}
    return meta | {
        "schema": schema,
        "features": {"transforms": transforms},
        "settings": settings | {"features": "plain"},
        "state": state("state"),
        "latest": meta["latest"] and state("latest"),
        "calibration": calibration,
    }


MIGRATIONS: dict[int, Callable[[Json, dict[str, Array]], Json]] = {1: _from_format_1}
