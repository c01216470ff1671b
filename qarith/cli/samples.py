"""The options that give a float model real samples, and the reading of those files."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from qarith.cli.model_inputs import FORMAT, read_inputs
from qarith.errors import DomainError

if TYPE_CHECKING:
    from qarith.graph.structure import Graph

_SETTING = re.compile(r"(?P<tensor>.+)=(?P<low>[^=:]+):(?P<high>[^=:]+)")

format_option = click.option(
    "--format", "data_format", type=FORMAT, help="The format of the values, if the suffix does not say."
)
name_option = click.option(
    "--name", "names", multiple=True, metavar="NAME", help="The array, column or label of the values, for each input."
)
state_option = click.option(
    "--reset/--carry-state",
    default=None,
    help="Clear the state before each invocation, or carry it over. [default: carry if the model takes one step]",
)


def parsed_ranges(settings: Sequence[str]) -> dict[str, tuple[float, float]]:
    """The values of --set, by the tensor's name or digits."""
    ranges = {}
    for setting in settings:
        try:
            parts = _SETTING.fullmatch(setting).groupdict()  # type: ignore[union-attr]
            ranges[parts["tensor"]] = float(parts["low"]), float(parts["high"])
        except (AttributeError, ValueError):
            raise DomainError(f"--set takes TENSOR=LOW:HIGH, such as 3=-1.5:6, not {setting!r:.60}") from None
    return ranges


def read_samples(graph: "Graph", paths: Sequence[Path], format: str | None, names: Sequence[str]) -> object:
    """As `explore` takes them: an array for a model of one input, and otherwise a list."""
    arrays = read_inputs(graph, paths, format, names, "--data")
    return arrays if len(arrays) > 1 else arrays[0]
