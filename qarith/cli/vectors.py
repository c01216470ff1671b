"""qarith vectors."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from qarith.cli.model_inputs import FORMAT, load_graph, load_inputs, load_runtime, reset_option, up_to_option
from qarith.cli.output import FILE, json_option
from qarith.errors import DomainError
from qarith.report import printable, progress

_OPERATOR_FLAGS = {
    "rule": "--rule",
    "dtype": "--dtype",
    "cases": "--cases",
    "per_tensor": "--per-tensor",
    "settings": "--set",
}
_MODEL_FLAGS = {
    "input_paths": "--input",
    "input_format": "--input-format",
    "invocations": "--invocations",
    "reset": "--reset",
    "up_to": "--up-to",
}


def _refuse(flags: dict[str, str], given: dict[str, Any], kind: str) -> None:
    if unused := [flag for name, flag in flags.items() if given[name]]:
        raise DomainError(f"{unused[0]} is for the vectors of {kind}")


def _setting(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise DomainError(f"--set takes NAME=VALUE, as in --set padding=same, not {text!r:.40}")
    with suppress(ValueError):
        return name, json.loads(f"[{value}]" if "," in value and "[" not in value else value.lower())
    return name, value


def _of_operator(name: str, runtime: Any, seed: int | None, given: dict[str, Any], from_rest: bool) -> Any:
    from qarith.verify.cases import operator_named
    from qarith.verify.vectors import operator_vectors

    op = operator_named(name.lower().replace("-", "_"))
    _refuse(_MODEL_FLAGS, given, "a model")
    flags = {"runtime": runtime, "seed": seed, **{key: given[key] for key in ("rule", "dtype", "cases")}}
    options = dict(map(_setting, given["settings"])) | {key: value for key, value in flags.items() if value is not None}
    return operator_vectors(op, **{"per_channel": not given["per_tensor"], "from_rest": from_rest, **options})


def _of_model(path: Path, runtime: Any, seed: int | None, given: dict[str, Any]) -> Any:
    from qarith.verify.vectors import model_vectors

    _refuse(_OPERATOR_FLAGS, given, "an operator")
    model, paths = load_graph(path, given["up_to"]), given["input_paths"]
    inputs = load_inputs(model, paths, given["input_format"], (), seed, given["invocations"])
    with progress("running the model") as advance:
        seed = None if paths else seed or 0
        return model_vectors(model, inputs, runtime=runtime, reset=given["reset"], seed=seed, progress=advance)


@click.command("vectors")
@click.argument("source", metavar="OPERATOR | MODEL")
@click.option("-o", "--output", "directory", type=FILE, metavar="DIR", required=True, help="The folder to write.")
@click.option(
    "--format",
    "formats",
    type=click.Choice(("npz", "c", "hex", "csv", "tflite")),
    multiple=True,
    default=("npz",),
    show_default=True,
    help="Repeat it for several. hex is for $readmemh, and tflite gives one-operator models.",
)
@click.option("--runtime", metavar="NAME", help="A runtime, or a .json record of your own.")
@click.option("--seed", type=click.IntRange(0), help="The seed of the cases or the inputs. [default: 0]")
@click.option("--rule", metavar="NAME", help="The rounding rule, for the operators that take one. [default: double]")
@click.option("--dtype", metavar="TYPE", help="The type of an operator's tensors. [default: int8]")
@click.option("--cases", type=click.IntRange(1), help="How many cases of an operator. [default: 48; lstm: 8]")
@click.option("--per-tensor", is_flag=True, help="Leave out scales per channel and broadcasting.")
@click.option("--set", "settings", metavar="NAME=VALUE", multiple=True, help="Another argument of the operator.")
@click.option("--input", "input_paths", type=FILE, metavar="FILE", multiple=True, help="A dump for each model input.")
@click.option("--input-format", type=FORMAT, help="The format of --input, if the suffix does not say.")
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
    as_json: bool,
    **given: Any,
) -> int:
    """Write test vectors for a C kernel, a board or an RTL simulation.

    OPERATOR is a name from qarith.ops, such as requantize_fixed, conv_2d or lstm, and gives directed cases. MODEL is
    a .tflite file, and gives all its tensors and LSTM stages. Check your results with `qarith verify DIR --got FILE`.

    \b
      qarith vectors requantize_fixed -o vectors --format hex
      qarith vectors conv_2d --runtime tflm --set padding=same --set stride=2 -o vectors --format c
      qarith vectors model.tflite --runtime tflm --input x.npy -o vectors
    """
    from qarith.verify.vectors.folder import require_replaceable

    record = None if runtime is None else load_runtime(runtime)
    require_replaceable(directory)
    if Path(source).suffix or Path(source).is_file():
        vectors = _of_model(Path(source), record, seed, given)
    else:
        vectors = _of_operator(source, record, seed, given, from_rest="tflite" in formats)
    files = vectors.save(directory, formats)
    told = printable(f"Wrote {len(files):,} files to {directory} for {vectors.title}.")
    click.echo(json.dumps({"directory": str(directory), "files": files}, indent=2) if as_json else told)
    return 0
