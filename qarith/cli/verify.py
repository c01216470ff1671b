"""qarith verify."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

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
from qarith.errors import DomainError
from qarith.report import progress


def _vector_set(directory: Path, got: Sequence[str], got_format: str | None, prefix: bool, **others: Any) -> Any:
    format = got_format or others["input_format"]
    unused = [name for name, value in others.items() if value not in (None, (), "cpu") and value is not False]
    if not got or set(unused) - {"input_format"}:
        raise DomainError(f"{directory} is a folder of vectors: it needs --got, and holds its own inputs and runtime")
    from qarith.verify.vectors import verify_vector_set

    return verify_vector_set(directory, [Path(path) for path in got], format=format, prefix=prefix)


def _model(
    path: Path,
    got: Sequence[str],
    got_format: str | None,
    got_names: Sequence[str],
    prefix: bool,
    runtime: str | None,
    up_to: int | None,
    reset: bool,
    backend: str,
    **inputs: Any,
) -> Any:
    from qarith.cli.model_dumps import load_got
    from qarith.verify.models.common.inputs import Stimulus
    from qarith.verify.models.common.lineup import Lineup, model_runtimes
    from qarith.verify.models.verification import verify_model
    from qarith.verify.models.verification.places import Places

    model, record = load_graph(path, up_to), None if runtime is None else load_runtime(runtime)
    if got and not inputs["input_paths"] and inputs["seed"] is None:
        raise DomainError("--got needs the --input that gave it, or the --seed of seeded inputs")
    if not got and (got_format or got_names or prefix):
        raise DomainError("--got-format, --got-name and --prefix describe --got, which is not given")
    arrays, values = load_inputs(model, **inputs), None
    if got:
        lineup = Lineup(model, [record] if record else model_runtimes(), backend)
        values = load_got(
            Places(lineup.first, Stimulus(arrays, reset)),
            got,
            got_format,
            got_names,
            prefix,
            record.name if record else None,
        )
    with progress("verifying") as advance:
        return verify_model(
            model, arrays, got=values, runtime=record, reset=reset, prefix=prefix, backend=backend, progress=advance
        )


def _example(**options: Any) -> Any:
    from qarith import example

    if not options["input_paths"] and options["seed"] is None:
        options.update(input_paths=(example.INPUTS,), reset=True)
    return _model(example.MODEL, **options)


@click.command("verify")
@click.argument("target", metavar="[MODEL | DIR]", type=FILE, required=False)
@click.option("--example", is_flag=True, help="Verify the small LSTM that ships with qarith.")
@input_options
@click.option("--runtime", metavar="NAME", help="The runtime that you expect. [default: each that accepts the model]")
@click.option(
    "--got",
    metavar="[TENSOR=]FILE",
    multiple=True,
    help="Your output; repeat it for several. TENSOR is the index or name of an inner tensor. One .npz or C file may "
    "hold many, as output0, tensor3 or by name.",
)
@click.option("--got-format", type=FORMAT, help="The format of --got, if the suffix does not say.")
@click.option(
    "--got-name", "got_names", metavar="NAME", multiple=True, help="The array, column or label in each --got."
)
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
    if target is None:
        result = _example(**options)
    elif target.is_dir():
        result = _vector_set(target, **options)
    else:
        result = _model(target, **options)
    show(result, as_json, html)
    return 0 if result.ok else 1
