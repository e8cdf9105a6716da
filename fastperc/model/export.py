"""A model as ONNX. Each transform and each family of models adds its own part, from standard operators."""

from collections.abc import Mapping, Sequence
from typing import Protocol, runtime_checkable

import numpy as np

from fastperc import __version__
from fastperc.base.graph import Choices, Graph, Tensor, Values
from fastperc.errors import ModelError, listed, quoted, require
from fastperc.model.record import Record
from fastperc.tables.schema import Schema
from fastperc.tables.table import CATEGORY, TEXT

require("onnx", "onnx", "Exporting")

from onnx import TensorProto, helper, numpy_helper  # noqa: E402

_OPSETS = {"": 17, "ai.onnx.ml": 2}
_MOST_BYTES = 2**31 - 2**24  # what a protocol buffer can hold
_OUTPUTS = ("label", "scores", "probabilities")


@runtime_checkable
class Exportable(Protocol):
    """A transform that ONNX can express exactly."""

    def export(self, graph: Graph, inputs: Mapping[int, Tensor], schema: Schema) -> Sequence[Values | Choices]:
        """Its features, from the input of each column. A whole matrix is input -1."""


def as_onnx(model: Record) -> bytes:
    schema, graph = model.schema, Graph()
    inputs = _inputs(schema)
    features: list[Values | Choices] = []
    for transform in model.features.transforms:
        if not isinstance(transform, Exportable):
            columns = schema.names(TEXT)
            what = f"the text in {listed(columns)}" if columns else f"--features {model.settings.features}"
            advice = "Train without it (--ignore)" if columns else "Train with --features plain"
            raise ModelError(f"ONNX cannot express {what} exactly. {advice}, or predict with fastperc.")
        features += transform.export(graph, inputs, schema)
    outputs = _outputs(graph, model.state.export(graph, features), model)
    if sum(constant.nbytes for constant in graph.constants.values()) > _MOST_BYTES:
        raise ModelError("The model is over 2 GB, which an ONNX file cannot hold.")
    return _serialised(graph, inputs, outputs, model)


def _inputs(schema: Schema) -> dict[int, Tensor]:
    if schema.columns is None or (schema.only_numbers and not schema.columns.named):
        return {-1: Tensor("X")}
    inputs = {j: Tensor(schema.columns.names[j]) for j in schema.columns.features}
    taken = set(_OUTPUTS)
    for name in inputs.values():
        if name in taken:
            raise ModelError(f"The name {quoted(name)} would stand twice in ONNX. Rename that column, and train again.")
        taken.add(name)
    return inputs


def _outputs(graph: Graph, scores: Tensor, model: Record) -> dict[str, Tensor]:
    calibration, classes = model.calibration, model.schema.labels.classes
    if calibration is not None:
        scores = graph.add("Add", scores, calibration.shift)
    by_class = graph.add("Mul", scores, [-0.5, 0.5]) if len(classes) == 2 else scores
    winners = graph.add("ArgMax", by_class, axis=1, keepdims=0)
    if classes.dtype.kind in "biuf":
        label = graph.add("Gather", classes, winners)
    else:
        names = model.schema.labels.names
        label = graph.add("LabelEncoder", winners, keys_int64s=range(len(names)), values_strings=names)
    outputs = {"label": label, "scores": scores}
    if calibration is not None:
        logits = graph.add("Sub", graph.add("Mul", by_class, calibration.slope), calibration.log_weights)
        outputs["probabilities"] = graph.add("Softmax", logits, axis=1)
    return outputs


def _serialised(graph: Graph, inputs: Mapping[int, Tensor], outputs: Mapping[str, Tensor], model: Record) -> bytes:
    schema, classes = model.schema, model.schema.labels.classes
    nodes = []
    for operator, sources, output, options in graph.nodes:
        domain = "ai.onnx.ml" if operator == "LabelEncoder" else ""
        nodes.append(helper.make_node(operator, sources, [output], domain=domain))
        nodes[-1].attribute.extend(helper.make_attribute(*option) for option in options.items())
    nodes += [helper.make_node("Identity", [tensor], [name]) for name, tensor in outputs.items()]
    declared = [
        helper.make_tensor_value_info(
            name,
            TensorProto.STRING if j in schema.having(CATEGORY) else TensorProto.DOUBLE,
            ["N", schema.numeric if j < 0 else 1],
        )
        for j, name in inputs.items()
    ]
    label_type = helper.np_dtype_to_tensor_dtype(classes.dtype if classes.dtype.kind in "biuf" else np.dtype(object))
    results = {
        "label": helper.make_tensor_value_info("label", label_type, ["N"]),
        "scores": helper.make_tensor_value_info("scores", TensorProto.DOUBLE, ["N", model.state.outputs]),
        "probabilities": helper.make_tensor_value_info("probabilities", TensorProto.DOUBLE, ["N", len(classes)]),
    }
    constants = [numpy_helper.from_array(array, name) for name, array in graph.constants.items()]
    proto = helper.make_model(
        helper.make_graph(nodes, "fastperc", declared, [results[name] for name in outputs], constants),
        opset_imports=[helper.make_opsetid(domain, version) for domain, version in _OPSETS.items()],
        ir_version=8,
        producer_name="fastperc",
        producer_version=__version__,
    )
    return proto.SerializeToString()
