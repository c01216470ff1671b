"""qarith run."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

from qarith import dumps
from qarith._support.arguments import Array
from qarith._support.files import Content, write_bytes
from qarith.cli.model_inputs import (
    backend_option,
    input_options,
    load_graph,
    load_inputs,
    load_runtime,
    model_argument,
    reset_option,
    up_to_option,
)
from qarith.cli.output import NEW_FILE, json_option, print_json
from qarith.dumps import encoders
from qarith.dumps._formats import FORMATS, named_format
from qarith.errors import DomainError
from qarith.report import Document, print_document, printable, progress
from qarith.runtimes import get

_WRITABLE = [format for format in FORMATS if format not in ("xxd", "ihex")]
_BUNDLES: dict[str, Callable[..., Content]] = {"npz": encoders.npz, "c": encoders.c_header}


def _checked_formats(paths: Sequence[Path], format: str | None, outputs: int, all_tensors: bool) -> list[str]:
    formats = [str(named_format(path, format)) for path in paths]
    for path, found in zip(paths, formats, strict=True):
        if found not in _WRITABLE:
            raise DomainError(f"{path} needs --output-format, or a suffix: .npy, .npz, .bin, .h, .hex, .csv or .txt")
    if paths and not (len(paths) == 1 and formats[0] in _BUNDLES):
        if all_tensors:
            raise DomainError("--all-tensors needs one .npz or .h file as -o")
        if len(paths) != outputs:
            raise DomainError(f"give a different -o for each of the model's outputs ({outputs}), or one .npz or .h")
    return formats


def _save(paths: Sequence[Path], formats: Sequence[str], results: dict[str, Array], seeded: dict[str, Array]) -> None:
    # One invocation is saved in the tensor's own shape.
    arrays = {name: array[0, ...] if len(array) == 1 else array for name, array in (results | seeded).items()}
    if len(paths) == 1 and formats[0] in _BUNDLES:
        write_bytes(paths[0], _BUNDLES[formats[0]](arrays))
        return
    for path, format, array in zip(paths, formats, arrays.values(), strict=False):
        dumps.write(path, array, format)


@click.command("run")
@model_argument
@click.option("--runtime", metavar="NAME", help="Whose bits to give; see `qarith runtimes`. [required]")
@input_options
@click.option(
    "-o",
    "--output",
    "paths",
    type=NEW_FILE,
    metavar="FILE",
    multiple=True,
    help="Save instead of printing. Repeat it for each output, or give one .npz or .h for all.",
)
@click.option("--output-format", type=click.Choice(_WRITABLE), help="The format of -o, if the suffix does not say.")
@click.option("--all-tensors", is_flag=True, help="Give every operator's output, as tensor3 and so on.")
@up_to_option
@reset_option
@backend_option
@json_option
def command(
    model_path: Path,
    runtime: str | None,
    paths: tuple[Path, ...],
    output_format: str | None,
    all_tensors: bool,
    up_to: int | None,
    reset: bool,
    backend: str,
    as_json: bool,
    **inputs: Any,
) -> int:
    """Run a model with a runtime's exact arithmetic.

    State carries from one invocation to the next. Without --input the inputs are seeded, and an .npz or .h file gets
    them too, as input0 and so on.

    \b
      qarith run model.tflite --runtime tflm --input x.npy -o y.npy
      qarith run model.tflite --runtime tflm --all-tensors -o golden.h
    """
    from qarith.verify.models.running import run_model

    model, record = load_graph(model_path, up_to), load_runtime(runtime) if runtime else get(None)
    formats = _checked_formats(paths, output_format, len(model.outputs), all_tensors)
    arrays = load_inputs(model, **inputs)
    with progress("running") as advance:
        run = run_model(
            model, arrays, runtime=record, reset=reset, inner=all_tensors, backend=backend, progress=advance
        )
    seeded = {} if inputs["input_paths"] else {f"input{position}": array for position, array in enumerate(arrays)}
    _save(paths, formats, run.results(), seeded)
    if as_json:
        print_json(run.with_arrays())
    elif not paths:
        print_document(Document(run.title, []))
        click.echo()
        sys.stdout.writelines(run.listing())
    else:
        click.echo(printable(f"Wrote {', '.join(map(str, paths))}"))
    return 0
