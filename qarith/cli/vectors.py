"""qarith vectors."""

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from qarith.cli.model_inputs import (
    FORMAT,
    load_graph,
    load_inputs,
    load_runtime,
    real_option,
    reset_option,
    up_to_option,
)
from qarith.cli.output import FILE, json_option
from qarith.errors import DomainError
from qarith.report import printable, progress

_OPERATOR_FLAGS = {
    "rule": "--rule",
    "dtype": "--dtype",
    "cases": "--cases",
    "per_tensor": "--per-tensor",
    "settings": "--set",
    "shapes": "--shape",
}
_MODEL_FLAGS = {
    "input_paths": "--input",
    "input_format": "--input-format",
    "invocations": "--invocations",
    "is_real": "--real",
    "stages": "--stages",
    "reset": "--reset",
    "up_to": "--up-to",
}


def _refuse(flags: dict[str, str], given: dict[str, Any], kind: str) -> None:
    if unused := [flag for name, flag in flags.items() if given[name]]:
        raise DomainError(f"{unused[0]} is for the vectors of {kind}")


def _settings(flag: str, texts: Sequence[str], example: str) -> dict[str, Any]:
    settings = {}
    for text in texts:
        name, equals, value = text.partition("=")
        if not equals:
            raise DomainError(f"{flag} takes NAME=VALUE, as in {flag} {example}, not {text!r:.40}")
        settings[name] = value
        with suppress(ValueError):
            settings[name] = json.loads(f"[{value}]" if "," in value and "[" not in value else value.lower())
    return settings


def _numbers(flag: str, texts: Sequence[str], example: str) -> dict[str, Any]:
    settings = _settings(flag, texts, example)
    if words := [value for value in settings.values() if isinstance(value, str)]:
        raise DomainError(f"{flag} takes whole numbers, as in {flag} {example}, not {words[0]!r:.40}")
    return settings


def _operator_name(source: str) -> str | None:
    """An operator goes before a file of the same name, which ./ before it picks."""
    from qarith.verify.cases import CASES

    name = source.lower().replace("-", "_")
    return name if name in CASES or not (Path(source).suffix or Path(source).is_file()) else None


def _of_operator(name: str, runtime: Any, seed: int | None, widths: dict[str, Any], given: dict[str, Any]) -> Any:
    from qarith.verify.cases import operator_named
    from qarith.verify.vectors import operator_vectors

    op = operator_named(name)
    _refuse(_MODEL_FLAGS, given, "a model")
    hardware = {"shapes": _numbers("--shape", given["shapes"], "x=1,8,8,3") or None, "widths": widths or None}
    flags = {"runtime": runtime, "seed": seed, **hardware, **{key: given[key] for key in ("rule", "dtype", "cases")}}
    options = _settings("--set", given["settings"], "padding=same")
    options |= {key: value for key, value in flags.items() if value is not None}
    return operator_vectors(op, **{"per_channel": not given["per_tensor"], "from_rest": given["from_rest"], **options})


def _of_model(path: Path, runtime: Any, seed: int | None, given: dict[str, Any]) -> Any:
    from qarith.verify.vectors import model_vectors

    _refuse(_OPERATOR_FLAGS, given, "an operator")
    graph, paths = load_graph(path, given["up_to"]), given["input_paths"]
    inputs = load_inputs(graph, paths, given["input_format"], (), seed, given["invocations"], given["is_real"])
    options = {"runtime": runtime, "reset": given["reset"], "stages": given["stages"]}
    with progress("running the model") as advance:
        return model_vectors(graph, inputs, **options, seed=None if paths else seed or 0, progress=advance)


@click.command("vectors", short_help="Write test vectors for a C kernel, a board or an RTL simulation.")
@click.argument("source", metavar="OPERATOR | MODEL")
@click.option("-o", "--output", "directory", type=FILE, metavar="DIR", required=True, help="The folder to write.")
@click.option(
    "--format",
    "formats",
    type=click.Choice(("npz", "c", "hex", "csv", "tflite", "memb", "coe", "mif")),
    multiple=True,
    default=("npz",),
    show_default=True,
    help="Repeat it for several. hex and memb are for $readmemh and $readmemb, and tflite gives one-operator models.",
)
@click.option("--runtime", metavar="NAME", help="A runtime, or a .json record of your own.")
@click.option("--seed", type=click.IntRange(0), help="The seed of the cases or the inputs. [default: 0]")
@click.option("--rule", metavar="NAME", help="The rounding rule, for the operators that take one. [default: double]")
@click.option("--dtype", metavar="TYPE", help="The type of an operator's tensors. [default: int8]")
@click.option("--cases", type=click.IntRange(1), help="How many cases of an operator. [default: about 48; lstm: 8]")
@click.option("--per-tensor", is_flag=True, help="Leave out scales per channel and broadcasting.")
@click.option("--set", "settings", metavar="NAME=VALUE", multiple=True, help="Another argument of the operator.")
@click.option("--shape", "shapes", metavar="NAME=SIZES", multiple=True, help="The shape of an argument, or of output.")
@click.option(
    "--width", "widths", metavar="NAME=BITS", multiple=True, help="The bits of an argument, a stage or an array."
)
@click.option("--per-word", metavar="NAME=COUNT", multiple=True, help="Pack so many values of an array into each word.")
@click.option("--stages", is_flag=True, help="For a model, the stages within every operator, and not only an LSTM's.")
@click.option("--input", "input_paths", type=FILE, metavar="FILE", multiple=True, help="A dump for each model input.")
@click.option("--input-format", type=FORMAT, help="The format of --input, if the suffix does not say.")
@real_option
@click.option("--invocations", type=click.IntRange(1), help="How many to make up, or to take from --input.")
@up_to_option
@reset_option
@json_option
def command(
    source: str,
    directory: Path,
    formats: tuple[str, ...],
    runtime: str | None,
    seed: int | None,
    widths: tuple[str, ...],
    per_word: tuple[str, ...],
    as_json: bool,
    **given: Any,
) -> int:
    """Write test vectors for a C kernel, a board or an RTL simulation.

    OPERATOR is a name from qarith.ops, such as requantize_fixed, conv_2d or lstm, and gives directed cases. MODEL is
    a .tflite file, and gives its tensors and constants. steps.txt spells out the arithmetic. Check your results with
    `qarith verify DIR --got FILE`.

    \b
      qarith vectors requantize_fixed -o vectors --format hex
      qarith vectors conv_2d --runtime tflm --set padding=same --set stride=2 -o vectors --format c
      qarith vectors model.tflite --runtime tflm --input x.npy -o vectors
    """
    from qarith.verify.vectors.folder import require_replaceable

    record = None if runtime is None else load_runtime(runtime)
    require_replaceable(directory)
    bits, packing = _numbers("--width", widths, "acc=24"), _numbers("--per-word", per_word, "weights=4")
    if name := _operator_name(source):
        vectors = _of_operator(name, record, seed, bits, given | {"from_rest": "tflite" in formats})
    else:
        vectors = _of_model(Path(source), record, seed, given)
    files = vectors.save(directory, formats, widths=None if name else bits, per_word=packing)
    told = printable(f"Wrote {len(files):,} files to {directory} for {vectors.title}.")
    click.echo(json.dumps({"directory": str(directory), "files": files}, indent=2) if as_json else told)
    return 0
