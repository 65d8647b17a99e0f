"""The networks that run packed: each wires its layers into a graph whose output is pooled clip by clip."""

from collections.abc import Callable
from dataclasses import dataclass

from sameone.runtime.graph import Graph, Node
from sameone.runtime.packing import Layout

CAMPPLUS_BLOCKS = ((12, 1), (24, 2), (16, 2))  # layers, dilation


@dataclass(frozen=True)
class Architecture:
    trunk: Callable[[Graph, int], Node]  # features to frame-level outputs, using every layer but the last
    layout: Layout
    variance_floor: float


def _residual_block(graph: Graph, x: Node, strides: list[tuple[int, int]], projected: bool) -> Node:
    """One convolution for each stride, added to the input. The last ReLU is left to the caller."""
    y = graph.conv(x, strides[0])
    for stride in strides[1:]:
        y = graph.conv(graph.masked_relu(y), stride)
    return graph.op.add(y, graph.conv(x, max(strides)) if projected else x)


def _context_layer(graph: Graph, x: Node, dilation: int) -> Node:
    """CAM++'s dense layer: a local convolution, gated once for each segment by the segment's and the clip's mean."""
    op, frames, segments = graph.op, x.shape[3], graph.layout.segments
    hidden = graph.masked_relu(graph.conv(graph.norm_relu(x)))
    local = graph.conv(hidden, dilation=dilation, int8=False)
    rows = op.reshape(graph.by_time(hidden), [frames, -1], False)
    context = op.matmul(graph.input("gather", (segments, frames)), rows, False, False)
    gates = op.sigmoid(graph.dense(op.relu(graph.dense(context))))
    gates = op.matmul(graph.input("spread", (frames, segments)), gates, False, False)
    return op.multiply(local, op.transpose(op.reshape(gates, [1, 1, frames, -1], False), [0, 3, 1, 2]))


def _campplus(graph: Graph, bands: int) -> Node:
    x = graph.masked_relu(graph.conv(graph.picture(bands), int8=False))
    for stride in (2, 1, 2, 1):
        x = graph.masked_relu(_residual_block(graph, x, [(stride, 1), (1, 1)], projected=stride > 1))
    x = graph.masked_relu(graph.conv(x, (2, 1)))
    x = graph.op.relu(graph.conv(x, (1, 2)))
    for depth, dilation in CAMPPLUS_BLOCKS:
        for _ in range(depth):
            x = graph.op.concat([x, _context_layer(graph, x, dilation)], 1)
        x = graph.conv(graph.norm_relu(x))
    return graph.op.relu(x)


def _resnet(graph: Graph, bands: int) -> Node:
    """WeSpeaker's ResNets of any depth. The layers' shapes say where blocks widen, and so where they stride."""
    x = graph.conv(graph.picture(bands), int8=False)
    width, _, kernel, _ = graph.layers[1].weight.shape
    while graph.position < len(graph.layers) - 1:
        previous, width = width, len(graph.layers[graph.position].weight)
        stride = (1, 1) if width == previous else (2, 2)
        strides = [stride, (1, 1)] if kernel == 3 else [(1, 1), stride, (1, 1)]
        projected = len(graph.layers[graph.position + len(strides) - 1].weight) != x.shape[1]
        x = _residual_block(graph, graph.masked_relu(x), strides, projected)
    return graph.op.relu(x)


ARCHITECTURES = {
    "campplus": Architecture(_campplus, Layout(stride=2, gap=4, segment=100), variance_floor=0.0),
    "campplus-wespeaker": Architecture(_campplus, Layout(stride=2, gap=4, segment=100), variance_floor=1e-7),
    "resnet": Architecture(_resnet, Layout(stride=8, gap=8), variance_floor=1e-7),
}
