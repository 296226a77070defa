"""BERT and the head as an ONNX graph, written straight from the checkpoint's tensors.

The graph takes one window, as `ids` (tokens,) and `attended` (1,). So it has no padding and no mask, and no
quantisation scale can depend on a batch-mate. Its first output is (1, tokens, width).
"""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import ArrayLike
from onnx import NodeProto, TensorProto, helper, numpy_helper

from pagelens_embedder.colbert.checkpoint import HEAD, Architecture
from pagelens_embedder.colbert.quantize import Channels, to_int8
from pagelens_proto.vectors import Floats

_CONTRIB = "com.microsoft"
# Tensors of this size go to a file beside the graph, which ONNX Runtime maps. They start on page boundaries.
_PAGE = 16_384
# GELU is never below minus this.
_GELU_DIP = np.float32(0.17)


def write(
    path: Path,
    architecture: Architecture,
    weights: dict[str, Floats],
    sample: dict[str, Channels] | None = None,
    *,
    tapped: bool = False,
) -> None:
    """Write the graph in float32, or in int8 if given the `sample` that a tapped float32 graph yields.

    A tapped graph also outputs the input of each matrix product, under the name of the module that made it.
    """
    with path.with_suffix(".weights").open("wb") as file:
        graph = _Graph(file)
        bert = _Bert(graph, architecture, weights, sample)
        outputs = [bert.forward(), *(bert.taps if tapped else ())]
    inputs = [
        helper.make_tensor_value_info("ids", TensorProto.INT32, ["tokens"]),
        helper.make_tensor_value_info("attended", TensorProto.INT64, [1]),
    ]
    results = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs]
    model = helper.make_model(
        helper.make_graph(graph.nodes, "colbert", inputs, results, graph.constants),
        opset_imports=[helper.make_opsetid("", 23), helper.make_opsetid(_CONTRIB, 1)],
        ir_version=11,
    )
    path.write_bytes(model.SerializeToString())


class _Graph:
    def __init__(self, file: BinaryIO) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self._file = file

    def add(self, operator: str, *inputs: ArrayLike, output: str = "", **attributes: Any) -> str:
        """Append a node and name its output. An input is a value's name, or else a constant."""
        names = [value if isinstance(value, str) else self._constant(np.asarray(value)) for value in inputs]
        output = output or f"{operator}{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def _constant(self, array: np.ndarray) -> str:
        name = f"constant{len(self.constants)}"
        if array.nbytes < _PAGE:
            self.constants.append(numpy_helper.from_array(array, name))
            return name
        self._file.write(bytes(-self._file.tell() % _PAGE))
        kind = helper.np_dtype_to_tensor_dtype(array.dtype)
        tensor = TensorProto(name=name, dims=array.shape, data_type=kind, data_location=TensorProto.EXTERNAL)
        place = {"location": Path(self._file.name).name, "offset": self._file.tell(), "length": array.nbytes}
        for key, value in place.items():
            tensor.external_data.add(key=key, value=str(value))
        self._file.write(np.ascontiguousarray(array).data)
        self.constants.append(tensor)
        return name


@dataclass(frozen=True)
class _Input:
    """What a matrix product reads. BERT's own value is `value` * `scale` + `centre`, channel by channel."""

    value: str
    module: str
    centre: Floats
    scale: Floats


class _Bert:
    def __init__(
        self, graph: _Graph, architecture: Architecture, weights: dict[str, Floats], sample: dict[str, Channels] | None
    ) -> None:
        self._add, self._shape, self._weights, self._sample = graph.add, architecture, weights, sample
        self.taps: list[str] = []

    def forward(self) -> str:
        add, weights = self._add, self._weights
        positions = weights["embeddings.position_embeddings.weight"]
        positions = positions + weights["embeddings.token_type_embeddings.weight"][0]
        words = add("Gather", weights["embeddings.word_embeddings.weight"], "ids")
        summed = add("Add", words, add("Slice", positions, [0], add("Shape", "ids")))
        stream = self._norm(add("Unsqueeze", summed, [0]), "embeddings.LayerNorm")
        for layer in range(self._shape.layers):
            stream = self._attention(stream, f"encoder.layer.{layer}.attention")
            stream = self._feed_forward(stream, f"encoder.layer.{layer}")
        head = weights[HEAD]
        return add("Add", add("MatMul", stream.value, (head * stream.scale).T), head @ stream.centre)

    def _attention(self, stream: _Input, name: str) -> _Input:
        # A query's [MASK] tokens come last and are never attended to, so they need no keys or values.
        visible = replace(stream, value=self._add("Slice", stream.value, [0], "attended", [1]))
        mixed = self._add(
            "Attention",
            self._linear(stream, f"{name}.self.query"),
            self._linear(visible, f"{name}.self.key"),
            self._linear(visible, f"{name}.self.value"),
            q_num_heads=self._shape.heads,
            kv_num_heads=self._shape.heads,
            output=f"{name}.self",
        )
        update = self._linear(self._plain(mixed, self._shape.hidden), f"{name}.output.dense", stream.centre)
        return self._norm(self._residual(stream, update), f"{name}.output.LayerNorm")

    def _feed_forward(self, stream: _Input, name: str) -> _Input:
        inner = self._add("Gelu", self._linear(stream, f"{name}.intermediate.dense"), output=f"{name}.intermediate")
        update = self._linear(self._plain(inner, self._shape.inner), f"{name}.output.dense", stream.centre, spiky=True)
        return self._norm(self._residual(stream, update), f"{name}.output.LayerNorm")

    def _residual(self, stream: _Input, update: str) -> str:
        """The stream plus an update whose bias already holds the stream's centre."""
        return self._add("Add", self._add("Mul", stream.value, stream.scale) if self._sample else stream.value, update)

    def _norm(self, value: str, name: str) -> _Input:
        # Not SkipLayerNormalization, whose CPU kernel is seven times slower than an Add and this.
        stream = self._plain(name, self._shape.hidden)
        if self._sample:
            stream = _Input(name, name, *self._sample[name].evened())
        gain = self._weights[f"{name}.weight"] / stream.scale
        bias = (self._weights[f"{name}.bias"] - stream.centre) / stream.scale
        self._add("LayerNormalization", value, gain, bias, epsilon=self._shape.epsilon, output=name)
        return stream

    def _plain(self, name: str, channels: int) -> _Input:
        self.taps.append(name)
        return _Input(name, name, np.zeros(channels, np.float32), np.ones(channels, np.float32))

    def _linear(self, source: _Input, name: str, shift: Floats | float = 0, *, spiky: bool = False) -> str:
        add, weight, bias = self._add, self._weights[f"{name}.weight"], self._weights[f"{name}.bias"] + shift
        if not self._sample:
            return add("Add", add("MatMul", source.value, weight.T), bias)

        integers, scales = to_int8(weight * source.scale)
        # This bias takes in the centre, and makes up for the weights' rounding at the mean input.
        mean = self._sample[source.module].mean
        bias = bias + weight @ mean - scales * (integers @ ((mean - source.centre) / source.scale))
        if not spiky:
            return add("DynamicQuantizeMatMul", source.value, integers.T, scales, "", bias, domain=_CONTRIB)
        # After GELU, a few tokens reach a hundred times the others' peak, so each token gets a scale of its own.
        peaks = add("Max", add("ReduceMax", source.value, [-1]), _GELU_DIP)
        level = add("Mul", source.value, add("Reciprocal", peaks))
        product = add("DynamicQuantizeMatMul", level, integers.T, scales, domain=_CONTRIB)
        return add("Add", add("Mul", product, peaks), bias)
