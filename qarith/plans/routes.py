"""What in the shape of a product sends it to one kernel of a runtime or another."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import ceil, prod

from qarith._support.arguments import Array, Shape
from qarith.plans.faults import AnyTwoLowestCodes, Fault, NarrowSum, PairedLowestCodes
from qarith.plans.window import Window
from qarith.runtimes.measured.weighted import Weighted, WideRescaling

_SMALL_WINDOW = 25
_MOST_SCATTERED_CHANNELS = 16


@dataclass(frozen=True)
class Route:
    """`traits` are for the runtime's limits. Each other flag is described at its rule, in the record `Weighted`."""

    traits: Mapping[str, bool] = field(default_factory=dict)
    depthwise: bool = False
    grouped: bool = False
    one_row: bool = False
    small_window: bool = False
    three_by_three: bool = False
    # A convolution gives each image an odd number of pixels.
    odd_pixels: bool = False

    @property
    def unit_axis(self) -> int:
        """Of the weights."""
        return 3 if self.depthwise else 0

    def rule(self, record: Weighted, scale: Array) -> str:
        if self.grouped and record.grouped_rule:
            return record.grouped_rule
        if self.one_row and record.one_row_rule:
            return record.one_row_rule
        if self.small_window and record.small_window_rule:
            return record.small_window_rule
        if self.three_by_three and record.three_by_three_rule and scale.max() < 1:
            return record.three_by_three_rule
        return record.rule

    def fault(self, record: Weighted, weights: Array, weight_zero_point: int, input_zero_point: int) -> Fault | None:
        has_own_kernel = (self.one_row and record.one_row_rule) or (self.grouped and record.grouped_rule)
        if record.lowest_code_fault is None or has_own_kernel:
            return None
        if record.lowest_code_fault == "any_two":
            return AnyTwoLowestCodes.find(weights, self.depthwise)
        return None if self.depthwise else PairedLowestCodes.find(weights, weight_zero_point, input_zero_point)

    def wide_fault(self, record: WideRescaling, weights: Array) -> Fault | None:
        if self.depthwise:
            return None
        return NarrowSum.find(weights, record.narrow_terms, at_last_pixel=self.odd_pixels and record.narrow_last_pixel)


def is_one_row(rows: int, units: int, depth: int) -> bool:
    """Whether a product is large enough for LiteRT's kernel of a matrix times one vector."""
    return rows == 1 and units >= 4 and depth >= 8


def runs_as_convolution(output_rank: int, depth: int) -> bool:
    """Whether CMSIS-NN takes a dense layer for a 1x1 convolution."""
    return output_rank > 2 and depth % 4 == 0


def of_dense(weights: Shape, output: Shape) -> Route:
    units, depth = weights
    traits = {"as_convolution": runs_as_convolution(len(output), depth), "odd_depth": depth % 2 == 1}
    return Route(traits, one_row=is_one_row(prod(output[:-1]), units, depth))


def of_convolution(window: Window, channels: int, groups: int, output: Shape) -> Route:
    if groups > 1:
        is_depthwise = groups == channels == output[-1]
        return Route({"grouped": True}, grouped=True, small_window=is_depthwise and prod(window.size) <= _SMALL_WINDOW)
    (height, width), stride = window.size, window.stride[1]
    is_along_a_line = window.image[0] == height == 1 and width > 1 and window.dilation[1] == 1
    padding = (window.output[1] - 1) * stride + width - window.image[1]
    padded_outputs = sum(ceil(side / stride) for side in (padding // 2, padding - padding // 2))
    traits = {
        "padded_on_both_sides": padded_outputs > window.output[1],
        "one_dimensional": is_along_a_line and stride * channels % 4 == 0,
        "unused_columns": padding < 0,
        "strided_and_widely_padded": stride > 1 and padding >= 3,
    }
    one_row = is_one_row(prod(output[:-1]), output[-1], height * width * channels)
    return Route(traits, one_row=one_row, odd_pixels=prod(window.output) % 2 == 1)


def _suits_three_by_three(window: Window, channels: int) -> bool:
    (stride, _), (pad, _) = window.stride, window.leading
    if window.size != (3, 3) or window.dilation != (1, 1) or channels % 8:
        return False
    if window.stride not in ((1, 1), (2, 2)) or window.leading != (pad, pad):
        return False
    sides = zip(window.output, window.image, strict=True)
    is_line = min(window.image) == 1 < max(window.image)
    return all((count - 1) * stride + 3 <= length + 2 * pad for count, length in sides) and not (pad and is_line)


def of_depthwise(window: Window, channels: int, output: Shape) -> Route:
    is_one_to_one = output[-1] == channels
    return Route(
        depthwise=True,
        small_window=is_one_to_one and prod(window.size) <= _SMALL_WINDOW,
        three_by_three=is_one_to_one and _suits_three_by_three(window, channels),
    )


def of_transposed(forward: Window, channels: int, padding: str) -> Route:
    """`forward` is the window of the convolution that would take the output back to the input.

    Unless there are many channels and a small stride, CMSIS-NN scatters each row of the input into a ring of rows of
    sums. After each it writes as many rows as the stride, and at the end the rest of the kernel's height.
    """
    (height, width), (down, across), (rows, columns), top = (
        forward.size,
        forward.stride,
        forward.output,
        forward.leading[0],
    )
    rows_written = (rows - 1) * down + max(height, down) - top
    columns_held = (columns - 1) * across + max(width, across)
    traits = {
        "gaps_with_same_padding": padding == "same" and (height < down or width < across),
        "scatters": channels <= _MOST_SCATTERED_CHANNELS or max(down, across) > 2,
        "misplaced_top_padding": top % down != 0 or top > rows * down,
        "output_beyond_kernel": forward.image[0] > rows_written or forward.image[1] > columns_held,
        "surplus_rows": rows * down - top > forward.image[0],
        "wide_stride": across > max(width, down),
    }
    return Route(traits)
