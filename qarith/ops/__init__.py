"""The operators, each with the arithmetic of a named runtime.

An operator takes its tensors, then the output's `QParams`, then options by keyword. A `QTensor` gives a `QTensor`, and
floats give float32. These arguments mean the same wherever they appear:

output_qparams: the scale, zero point and type of the result. Leave it out for floats.
runtime: whose bits to give: a name from `runtimes.names()`, or a record. Arithmetic on codes needs one.
backend: what does the work: cpu, reference or cuda. All give the same integers.
activation: a clamp on the result: none, relu, relu6 or relu_n1_to_1.

`abs`, `slice` and `sum` are not in `__all__`, where `import *` would hide Python's own.
"""

from qarith.layers import LSTM, Gate, LSTMQuantization, LSTMState, Projection
from qarith.ops.activation import logistic, softmax, tanh
from qarith.ops.conversion import cast, dequantize, quantize
from qarith.ops.elementwise import add, div, floor_div, floor_mod, maximum, minimum, mul, prelu, squared_difference, sub
from qarith.ops.gathering import (
    batch_to_space_nd,
    broadcast_to,
    depth_to_space,
    fill,
    gather,
    gather_nd,
    mirror_pad,
    reverse_v2,
    shape,
    space_to_batch_nd,
    space_to_depth,
    tile,
)
from qarith.ops.matrix_product import batch_matmul
from qarith.ops.movement import concatenation, expand_dims, pad, reshape, squeeze, strided_slice, transpose
from qarith.ops.normalization import l2_normalization, log_softmax
from qarith.ops.pieces import pack, split, split_v, unpack
from qarith.ops.pieces import slice_ as slice  # noqa: F401
from qarith.ops.pooling import average_pool_2d, max_pool_2d
from qarith.ops.recurrent import lstm, qlstm_layer_norm
from qarith.ops.reduction import arg_max, arg_min, mean, reduce_max, reduce_min, reduce_prod
from qarith.ops.reduction import sum_ as sum  # noqa: F401
from qarith.ops.requantization import requantize, requantize_fixed
from qarith.ops.resampling import resize_bilinear, resize_nearest_neighbor
from qarith.ops.spec import constants, trace
from qarith.ops.svdf_layer import svdf
from qarith.ops.unary import abs_ as abs  # noqa: F401
from qarith.ops.unary import (
    elu,
    exp,
    gelu,
    hard_swish,
    leaky_relu,
    log,
    neg,
    relu,
    relu6,
    relu_0_to_1,
    relu_n1_to_1,
    rsqrt,
    sqrt,
    square,
)
from qarith.ops.weighted import conv_2d, depthwise_conv_2d, fully_connected, transpose_conv

__all__ = [
    "LSTM",
    "Gate",
    "LSTMQuantization",
    "LSTMState",
    "Projection",
    "add",
    "arg_max",
    "arg_min",
    "average_pool_2d",
    "batch_matmul",
    "batch_to_space_nd",
    "broadcast_to",
    "cast",
    "concatenation",
    "constants",
    "conv_2d",
    "depth_to_space",
    "depthwise_conv_2d",
    "dequantize",
    "div",
    "elu",
    "exp",
    "expand_dims",
    "fill",
    "floor_div",
    "floor_mod",
    "fully_connected",
    "gather",
    "gather_nd",
    "gelu",
    "hard_swish",
    "l2_normalization",
    "leaky_relu",
    "log",
    "log_softmax",
    "logistic",
    "lstm",
    "max_pool_2d",
    "maximum",
    "mean",
    "minimum",
    "mirror_pad",
    "mul",
    "neg",
    "pack",
    "pad",
    "prelu",
    "qlstm_layer_norm",
    "quantize",
    "reduce_max",
    "reduce_min",
    "reduce_prod",
    "relu",
    "relu6",
    "relu_0_to_1",
    "relu_n1_to_1",
    "requantize",
    "requantize_fixed",
    "reshape",
    "resize_bilinear",
    "resize_nearest_neighbor",
    "reverse_v2",
    "rsqrt",
    "shape",
    "softmax",
    "space_to_batch_nd",
    "space_to_depth",
    "split",
    "split_v",
    "sqrt",
    "square",
    "squared_difference",
    "squeeze",
    "strided_slice",
    "sub",
    "svdf",
    "tanh",
    "tile",
    "trace",
    "transpose",
    "transpose_conv",
    "unpack",
]
