"""The TensorFlow operations that a stranger's graph may run: arithmetic, and nothing else.

A graph is a program. It can read and write files, call Python and open connections, so it runs
only if every operation in it is listed here.
"""

from __future__ import annotations

from typing import Iterable

_ELEMENTWISE = """
    Abs Add AddN AddV2 BiasAdd Cast Ceil ClipByValue Cos Div DivNoNan Elu Erf Erfc Exp Floor
    FloorDiv FloorMod LeakyRelu Log Log1p Maximum Minimum Mod Mul Neg Pow RealDiv Reciprocal Relu
    Relu6 Round Rsqrt Selu Sigmoid Sign Sin Softplus Sqrt Square SquaredDifference Sub Tanh
"""
_LOGIC = """
    All Any Equal Greater GreaterEqual Less LessEqual LogicalAnd LogicalNot LogicalOr NotEqual
    Select SelectV2 Where
"""
_REDUCTIONS = "ArgMax ArgMin Cumsum LogSoftmax Max Mean Min Prod Softmax Sum"
_LINEAR_ALGEBRA = """
    BatchMatMul BatchMatMulV2 BatchMatMulV3 Conv2D DepthwiseConv2dNative Einsum FusedBatchNorm
    FusedBatchNormV2 FusedBatchNormV3 MatMul MatrixBandPart MatrixDiag MatrixDiagV2 MatrixDiagV3
"""
_LAYOUT = """
    BroadcastTo ConcatV2 DynamicPartition DynamicStitch ExpandDims Gather GatherNd GatherV2 Pack Pad
    PadV2 ParallelDynamicStitch Rank Reshape Shape ShapeN Size Slice Split SplitV Squeeze
    StridedSlice Tile Transpose Unpack
"""
_VALUES = """
    Const EnsureShape Fill Identity IdentityN OneHot OnesLike Placeholder PlaceholderWithDefault
    Range Snapshot StopGradient ZerosLike
"""

PURE_OPS = frozenset(
    " ".join([_ELEMENTWISE, _LOGIC, _REDUCTIONS, _LINEAR_ALGEBRA, _LAYOUT, _VALUES]).split()
)


def why_impure(ops: Iterable[str], *, also: Iterable[str] = ()) -> str | None:
    """The reason to refuse a graph, if any of its `ops` is neither listed nor among `also`."""
    if not (unlisted := sorted(set(ops) - PURE_OPS - set(also))):
        return None
    return f"the graph needs {', '.join(unlisted)}, which hubport does not run from a checkpoint"
