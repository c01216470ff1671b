"""Sizes beyond which input is refused, so that a small file cannot ask for unbounded memory or time."""

from collections.abc import Sequence
from math import prod

from qarith.errors import DomainError

MAX_RANK = 8
MAX_TENSOR_ELEMENTS = 2**28
MAX_MODEL_ELEMENTS = 2**30
MAX_OPERATORS = 10_000
MAX_TENSORS = 100_000
MAX_FILE_BYTES = 2**31 - 1


class TooLargeError(DomainError):
    """Past a limit of qarith's own, and so refused for every runtime."""


def check_shape(shape: Sequence[int], name: str) -> None:
    """Refuse a shape before anything is allocated for it."""
    if len(shape) > MAX_RANK:
        raise DomainError(f"{name} has rank {len(shape)}; the limit is {MAX_RANK}")
    if len(shape) and min(shape) < 0:
        raise DomainError(f"{name} has a negative size in its shape {list(shape)}")
    # An empty axis must not hide a huge one: loops still run over the others.
    if prod(filter(None, shape)) > MAX_TENSOR_ELEMENTS:
        raise TooLargeError(f"{name} has shape {list(shape)}, over the limit of {MAX_TENSOR_ELEMENTS:,} elements")


def check_counts(tensors: int, operators: int) -> None:
    if tensors > MAX_TENSORS or operators > MAX_OPERATORS:
        limits = f"{MAX_TENSORS:,} and {MAX_OPERATORS:,}"
        raise DomainError(f"the model has {tensors:,} tensors and {operators:,} operators; the limits are {limits}")


def check_total_size(elements: int) -> None:
    if elements > MAX_MODEL_ELEMENTS:
        raise TooLargeError(f"the model's tensors hold {elements:,} elements; the limit is {MAX_MODEL_ELEMENTS:,}")
