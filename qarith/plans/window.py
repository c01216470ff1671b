"""Where a convolution's or a pool's window falls on an image."""

from dataclasses import dataclass
from typing import Any

from qarith._support.arguments import Shape, choice, integers_within
from qarith.errors import DomainError
from qarith.limits import check_shape

Pair = tuple[int, int]


@dataclass(frozen=True)
class Window:
    """Each field is (height, width). The padded image is `padded` in size, with `leading` cells before the data."""

    image: Pair
    size: Pair
    stride: Pair
    dilation: Pair
    leading: Pair
    padded: Pair
    output: Pair


def pair(value: Any, name: str, highest: int = 2**15 - 1) -> Pair:
    sizes = integers_within(value, name, 1, highest)
    if sizes.shape not in ((), (2,)):
        raise DomainError(f"{name} must be one integer or (height, width), not {value!r:.40}")
    height, width = sizes.tolist() if sizes.ndim else (sizes.item(), sizes.item())
    return height, width


def plan_window(image: Shape, size: Any, stride: Any, dilation: Any, padding: str) -> Window:
    if len(image) != 4 or 0 in image[1:]:
        raise DomainError(f"x must have shape [batch, height, width, channels] with no empty image, not {image}")
    size, stride, dilation = pair(size, "the window size"), pair(stride, "stride"), pair(dilation, "dilation")
    same = choice(padding, "padding", ("same", "valid")) == "same"
    axes = []
    for length, taps, step, spacing in zip(image[1:3], size, stride, dilation, strict=True):
        extent = (taps - 1) * spacing + 1
        outputs = -(-(length if same else length - extent + 1) // step)
        if outputs < 1:
            raise DomainError(f"a window that spans {extent} cells does not fit in {length} with valid padding")
        needed = max((outputs - 1) * step + extent, length)
        axes.append(((needed - length) // 2, needed, outputs))
    window = Window((image[1], image[2]), size, stride, dilation, *zip(*axes, strict=True))
    check_shape((image[0], *window.padded, image[3]), "the padded image")
    check_shape((*window.output, *size, image[3]), "the set of windows on one image")
    return window
