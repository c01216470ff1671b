"""The options that give a float model real samples, and the reading of those files."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from qarith.cli.model_inputs import FORMAT, read_inputs

if TYPE_CHECKING:
    from qarith.graph.structure import Graph

format_option = click.option(
    "--format", "data_format", type=FORMAT, help="The format of the values, if the suffix does not say."
)
name_option = click.option(
    "--name", "names", multiple=True, metavar="NAME", help="The array, column or label of the values, for each input."
)
state_option = click.option(
    "--reset/--carry-state",
    default=None,
    help="Clear the state before each invocation, or carry it over. [default: carry if an LSTM has one step]",
)


def read_samples(graph: "Graph", paths: Sequence[Path], format: str | None, names: Sequence[str]) -> object:
    """As `explore` takes them: an array for a model of one input, and otherwise a list."""
    arrays = read_inputs(graph, paths, format, names, "--data")
    return arrays if len(arrays) > 1 else arrays[0]
