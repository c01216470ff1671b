"""What a caller asks of a file, and what each format answers with."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from math import prod
from typing import Any, NamedTuple

import numpy as np

from qarith._support.arguments import Array, Shape
from qarith.dumps._packing import Packing
from qarith.dumps._words import Words


@dataclass(frozen=True)
class Request:
    """The arguments of `read`, checked. `dtype` is in this machine's byte order."""

    dtype: np.dtype[Any]
    shape: Shape | None = None
    prefix: bool = False
    as_written: bool = False
    packing: Packing = field(default_factory=Packing)
    is_big_endian: bool = False

    @property
    def size(self) -> int | None:
        """The number of values, if the shape fixes it."""
        return None if self.shape is None or -1 in self.shape else prod(self.shape)

    @property
    def count(self) -> int | None:
        """The number of words that hold them."""
        return None if self.size is None else -(-self.size // self.packing.per_word)

    def confirms(self, size: int) -> bool:
        """Whether the shape shows that no value is lost or extra. Any number fills a shape such as (-1, 1)."""
        if self.shape is None or self.size is not None:
            return size == self.size
        unit = -prod(self.shape)
        return unit > 1 and size % unit == 0


Content = Array | Words | bytes
Loader = Callable[[Request], Content]


class Entry(NamedTuple):
    """Loading waits until it is asked for, so that one tensor that cannot be read does not spoil the others."""

    load: Loader
    # A status line or a shape, which is no tensor as a rule.
    is_aside: bool = False


@dataclass(frozen=True)
class Listing:
    """A file's tensors. `unnamed` reads the one that is meant when no name is given; by default there must be one."""

    entries: Callable[[], Mapping[str, Entry]] = dict
    unnamed: Loader | None = None
    kind: str = "array"
