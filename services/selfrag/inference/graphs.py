"""Writes a torch module as an ONNX graph, ready to load quickly. Used by the converter alone."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
from onnx import helper, numpy_helper
from onnxruntime.quantization import QuantType, quantize_dynamic

# Weights of seven bits cannot overflow on processors without VNNI.
_LARGEST_WEIGHT = 63
_CONSTANTS = {
    "int8.one": np.float32(1),
    "int8.zero": np.uint8(128),
    "int8.step": np.float32(1 / 127),
    "int8.least": np.float32(1e-12),
}

Quantize = Callable[[Path], None]
"""Rewrites a graph in place."""


def export(
    model: torch.nn.Module,
    forward: Callable[..., Any],
    samples: Mapping[str, torch.Tensor],
    free_axes: Mapping[str, Sequence[int]],
    path: Path,
    quantize: Quantize | None,
) -> None:
    """Trace `forward`, which uses the model's weights. The graph takes any size on the free axes."""

    class Graph(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = model

        def forward(self, *inputs: torch.Tensor) -> Any:
            return forward(*inputs)

    axes = {name: {axis: f"{name}.{axis}" for axis in free} for name, free in free_axes.items()}
    traced = path.with_name("traced.onnx")
    torch.onnx.export(
        Graph().eval(),
        tuple(samples.values()),
        str(traced),
        input_names=list(samples),
        dynamic_axes=axes,
        opset_version=17,
        dynamo=False,
    )
    if quantize:
        quantize(traced)
    _fold(traced, path)
    traced.unlink()


def by_tensor(path: Path) -> None:
    """One scale for all the tokens of an input, which is quickest."""
    options = {"weight_type": QuantType.QInt8, "per_channel": True, "reduce_range": True}
    quantize_dynamic(path, path, op_types_to_quantize=["MatMul"], **options)


def by_token(path: Path) -> None:
    """A scale for each token, which ONNX Runtime's own quantiser lacks.

    In T5 and DeBERTa a few tokens are far larger than the rest, and a shared scale rounds those to nothing.
    """
    _fold(path, path.with_name("folded.onnx"))  # So that no product of two constants is quantised.
    model = onnx.load(path.with_name("folded.onnx"))
    for file in path.parent.glob("folded.*"):
        file.unlink()
    graph = model.graph
    weights = {tensor.name: tensor for tensor in graph.initializer if len(tensor.dims) == 2}
    products = {
        n.output[0]: n.input[1] for n in graph.node if n.op_type == "MatMul" and n.input[1] in weights
    }
    added = {name: np.array(value) for name, value in _CONSTANTS.items()}
    for name in sorted(set(products.values())):
        values = numpy_helper.to_array(weights[name])
        added[f"{name}.scale"] = scale = np.abs(values).max(axis=0) / _LARGEST_WEIGHT + added["int8.least"]
        added[f"{name}.int8"] = np.round(values / scale).astype(np.int8)
    nodes: dict[str, onnx.NodeProto] = {}  # Keyed by output, since products may share input nodes.
    for node in graph.node:
        for new_node in _int8_product(*node.input, *node.output) if node.output[0] in products else [node]:
            nodes.setdefault(new_node.output[0], new_node)
    used = {name for node in nodes.values() for name in node.input}
    kept = [tensor for tensor in graph.initializer if tensor.name in used]
    kept += [numpy_helper.from_array(values, name) for name, values in added.items()]
    rebuilt = helper.make_graph(list(nodes.values()), graph.name, graph.input, graph.output, kept)
    onnx.save(helper.make_model(rebuilt, opset_imports=model.opset_import, ir_version=model.ir_version), path)


def _int8_product(x: str, weight: str, result: str) -> list[onnx.NodeProto]:
    operands = [f"{x}.int8", f"{weight}.int8", "int8.one", f"{weight}.scale", "int8.zero"]
    return [
        helper.make_node("Abs", [x], [f"{x}.size"]),
        helper.make_node("ReduceMax", [f"{x}.size"], [f"{x}.largest"], axes=[-1]),
        helper.make_node("Max", [f"{x}.largest", "int8.least"], [f"{x}.range"]),
        helper.make_node("Mul", [f"{x}.range", "int8.step"], [f"{x}.scale"]),
        helper.make_node("Div", [x, f"{x}.scale"], [f"{x}.scaled"]),
        helper.make_node("QuantizeLinear", [f"{x}.scaled", "int8.one", "int8.zero"], [f"{x}.int8"]),
        helper.make_node("MatMulIntegerToFloat", operands, [f"{result}.unscaled"], domain="com.microsoft"),
        helper.make_node("Mul", [f"{result}.unscaled", f"{x}.scale"], [result]),
    ]


def _fold(source: Path, target: Path) -> None:
    """Apply the optimisations that suit any processor, and store the weights in a separate file."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(target)
    options.add_session_config_entry(
        "session.optimized_model_external_initializers_file_name", target.with_suffix(".bin").name
    )
    onnxruntime.InferenceSession(str(source), options, providers=["CPUExecutionProvider"])
