"""The operators. Each checks its arguments, gets a plan for the named runtime, and calls a back end."""

from qarith.layers import LSTM, Gate, LSTMQuantization, LSTMState, Projection
from qarith.ops.activation import logistic, softmax, tanh
from qarith.ops.batch_matmul import batch_matmul
from qarith.ops.conversion import dequantize, quantize
from qarith.ops.elementwise import add, mul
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
from qarith.ops.movement import concatenation, expand_dims, pad, reshape, squeeze, strided_slice, transpose
from qarith.ops.normalization import l2_normalization, log_softmax
from qarith.ops.pieces import pack, split, split_v, unpack
from qarith.ops.pieces import slice_ as _slice
from qarith.ops.pooling import average_pool_2d, max_pool_2d
from qarith.ops.recurrent import lstm, qlstm_layer_norm
from qarith.ops.reduction import arg_max, arg_min, mean, reduce_max, reduce_min, reduce_prod
from qarith.ops.reduction import sum_ as _sum
from qarith.ops.requantization import requantize, requantize_fixed
from qarith.ops.resampling import resize_bilinear, resize_nearest_neighbor
from qarith.ops.spec import constants, trace
from qarith.ops.svdf import svdf
from qarith.ops.weighted import conv_2d, depthwise_conv_2d, fully_connected, transpose_conv

# Not in __all__, where `import *` would hide Python's own.
slice = _slice
sum = _sum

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
    "concatenation",
    "constants",
    "conv_2d",
    "depth_to_space",
    "depthwise_conv_2d",
    "dequantize",
    "expand_dims",
    "fill",
    "fully_connected",
    "gather",
    "gather_nd",
    "l2_normalization",
    "log_softmax",
    "logistic",
    "lstm",
    "max_pool_2d",
    "mean",
    "mirror_pad",
    "mul",
    "pack",
    "pad",
    "qlstm_layer_norm",
    "quantize",
    "reduce_max",
    "reduce_min",
    "reduce_prod",
    "requantize",
    "requantize_fixed",
    "reshape",
    "resize_bilinear",
    "resize_nearest_neighbor",
    "reverse_v2",
    "shape",
    "softmax",
    "space_to_batch_nd",
    "space_to_depth",
    "split",
    "split_v",
    "squeeze",
    "strided_slice",
    "svdf",
    "tanh",
    "tile",
    "trace",
    "transpose",
    "transpose_conv",
    "unpack",
]
