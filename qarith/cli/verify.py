"""qarith verify."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from qarith.cli.model_inputs import (
    FORMAT,
    backend_option,
    input_options,
    load_graph,
    load_inputs,
    load_runtime,
    reset_option,
    up_to_option,
)
from qarith.cli.output import FILE, html_option, json_option, show
from qarith.errors import DomainError, FormatError
from qarith.report import progress

if TYPE_CHECKING:
    from qarith.verify.given_dumps import GivenDumps

# What the reader's advice is called here.
_FLAGS = {
    "ask for a prefix": "use --prefix",
    "name one of": "use --got-name with",
    'format "raw"': "--got-format raw",
    'format "hex"': "--got-format hex",
    "state bits": "use --got-bits",
    "state per_word": "use --got-per-word",
}
_OF_RESULTS = ("got", "got_format", "got_names", "got_bits", "got_per_word", "prefix")


@contextmanager
def _advising_flags() -> Iterator[None]:
    try:
        yield
    except FormatError as error:
        message = str(error)
        for words, flag in _FLAGS.items():
            message = message.replace(words, flag)
        raise FormatError(message) from None


def _given(
    got: Sequence[str],
    got_format: str | None,
    got_names: Sequence[str],
    got_bits: int | None,
    got_per_word: int | None,
    prefix: bool,
) -> GivenDumps | None:
    from qarith.verify.given_dumps import GivenDumps, GivenFile, Layout

    if not got:
        if got_format or got_names or got_bits or got_per_word or prefix:
            raise DomainError("--got-format, --got-name, --prefix and the like describe --got, which is not given")
        return None
    if got_names and len(got_names) != len(got):
        raise DomainError(f"give one --got-name for each --got, not {len(got_names)} for {len(got)}")
    files = []
    for text, name in zip_longest(got, got_names):
        holds, is_named, path = text.partition("=")
        is_named = is_named and not Path(text).exists()
        files.append(GivenFile(Path(path), holds, name) if is_named else GivenFile(Path(text), None, name))
    layout = Layout(got_bits, got_per_word or 1) if got_bits or got_per_word else None
    return GivenDumps(files, got_format, prefix, layout)


def _vector_set(directory: Path, given: GivenDumps | None, input_format: str | None, **others: Any) -> Any:
    from qarith.verify.vectors.checking import verify_given

    context = click.get_current_context()
    for option in context.command.params:
        is_given = option.name in others and context.get_parameter_source(option.name) is ParameterSource.COMMANDLINE
        if is_given and others[str(option.name)] != "cpu":
            cause = f"which holds its own inputs and runtime: drop {option.opts[0]}"
            raise DomainError(f"{directory} is a folder of vectors, {cause}")
    if given is None:
        raise DomainError(f"{directory} is a folder of vectors: give your results on them as --got")
    with progress("reading") as advance, _advising_flags():
        return verify_given(directory, replace(given, format=given.format or input_format, progress=advance))


def _model(
    path: Path,
    given: GivenDumps | None,
    runtime: str | None,
    up_to: int | None,
    reset: bool,
    backend: str,
    **inputs: Any,
) -> Any:
    from qarith.verify.models.verification import verify_model

    graph, record = load_graph(path, up_to), None if runtime is None else load_runtime(runtime)
    if given and not inputs["input_paths"] and inputs["seed"] is None:
        raise DomainError("--got needs the --input that gave it, or the --seed of seeded inputs")
    arrays, prefix = load_inputs(graph, **inputs), given is not None and given.prefix
    with progress("verifying") as advance, _advising_flags():
        got = given and replace(given, group=record.name if record else None, progress=advance)
        return verify_model(
            graph, arrays, got=got, runtime=record, reset=reset, prefix=prefix, backend=backend, progress=advance
        )


def _example(given: GivenDumps | None, **options: Any) -> Any:
    from qarith import example

    if not options["input_paths"] and options["seed"] is None:
        options.update(input_paths=(example.INPUTS,), reset=True)
    return _model(example.MODEL, given, **options)


@click.command("verify")
@click.argument("target", metavar="[MODEL | DIR]", type=FILE, required=False)
@click.option("--example", is_flag=True, help="Verify the small LSTM that ships with qarith.")
@input_options
@click.option("--runtime", metavar="NAME", help="The runtime that you expect. [default: any of the four desktop ones]")
@click.option(
    "--got",
    metavar="[TENSOR=]FILE",
    multiple=True,
    help="Your output; repeat it for several. TENSOR is the index or name of an inner tensor, or a stage. One log, "
    "folder, .npz or C file may hold many, as output0, tensor3, operator2_stage_acc or by name.",
)
@click.option("--got-format", type=FORMAT, help="The format of --got, if the suffix does not say.")
@click.option(
    "--got-name", "got_names", metavar="NAME", multiple=True, help="The array, column or label in each --got."
)
@click.option("--got-bits", type=click.IntRange(1, 64), metavar="N", help="The width of each hex or binary value.")
@click.option("--got-per-word", type=click.IntRange(1), metavar="N", help="How many values are packed into a word.")
@click.option("--prefix", is_flag=True, help="Accept a --got that stops early, and check the values that are there.")
@up_to_option
@reset_option
@backend_option
@json_option
@html_option
def command(target: Path | None, example: bool, as_json: bool, html: Path | None, **options: Any) -> int:
    """Check a model, and your output, bit for bit.

    Compares qarith's kernels with its float64 reference on every tensor. With --got it says which runtimes give your
    values and, if yours does not, names the cause. Given inner tensors too, it finds the first operator that departs.
    DIR is a folder that `qarith vectors` wrote. The exit status is 0 for a match and 1 for a mismatch.

    \b
      qarith verify --example
      qarith verify model.tflite --input x.npy --got y.npy
      qarith verify model.tflite --input x.h --runtime tflm --got uart.log --got 23=lstm.bin
      qarith verify vectors/ --got results.hex
    """
    if example == (target is not None):
        raise DomainError("give a model, a folder of vectors or --example, and just one of them")
    given = _given(**{name: options.pop(name) for name in _OF_RESULTS})
    if target is None:
        result = _example(given, **options)
    elif target.is_dir():
        result = _vector_set(target, given, **options)
    else:
        result = _model(target, given, **options)
    show(result, as_json, html)
    return 0 if result.ok else 1
