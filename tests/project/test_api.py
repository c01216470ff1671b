"""api.txt lists all that is promised, one fact a line. `python -m tests.project.test_api` adds what is public."""

import contextlib
import dataclasses
import importlib
import inspect
import io
import json
import re
import tempfile
from pathlib import Path

import click
import numpy as np

from qarith import example, ops, runtimes
from qarith.cli import entry, main, streams
from qarith.verify.edits.known import GENERAL, KNOWN
from qarith.verify.vectors import operator_vectors
from tests.models.samples import lstm_model
from tests.project.promise import broken

SNAPSHOT = Path(__file__).with_name("api.txt")
PACKAGES = ["", ".dumps", ".example", ".explore", ".fixedpoint", ".ops", ".reference", ".runtimes", ".tflite"]
PACKAGES += [".verify", ".verify.models", ".verify.strategies", ".verify.vectors"]
# Users read these but do not make them, so neither their constructors nor their modules are promised.
RESULTS = {
    "explore.blame_report": ["Blame"],
    "explore.choices": ["Choice", "Choices"],
    "explore.judge": ["Score"],
    "explore.lstm_sweep": ["LSTMSweep", "Trial"],
    "explore.model_comparison": ["ModelErrors", "TensorError"],
    "explore.model_sweep": ["ModelSweep", "ModelTrial"],
    "explore.normalization": ["LayerNormErrors"],
    "explore.retuning": ["Retuned"],
    "explore.rounding": ["RoundingRules"],
    "explore.tensor_sweep": ["Sweep"],
    "ops.recurrent": ["LSTMResult"],
    "reference.stages": ["Trace"],
    "tflite.contents": ["Operator", "Tensor"],
    "tflite.model": ["Model"],
    "runtimes.record": ["Runtime"],
    "verify.report": ["Cause", "Report"],
    "verify.models.comparison": ["Comparison"],
    "verify.models.inspection": ["Inspection"],
    "verify.models.verification": ["Verification"],
    "verify.vectors.sets": ["VectorSet"],
}
# qarith's own packages share these, so they have no underscore. They are not promised.
INTERNAL = {
    "Blame": {"tensors"},
    "Choices": {"bulk"},
    "Comparison": {"graph", "pairs", "stimulus"},
    "Inspection": {"hazards"},
    "Model": {"further_subgraphs", "label", "of", "omitted", "signatures", "stored", "stored_file", "subgraphs"},
    "Operator": {"has_table", "input", "options_type", "settings", "stored"},
    "Runtime": {"delegate", "limits", "undelegated"},
    "Score": {"add", "labelled", "noise", "right", "signal"},
    "Tensor": {"declared_axis", "declared_type", "has_zero_scale", "stored"},
    "Verification": {"got", "graph", "kernels", "stimulus"},
}
# Public, but left out of `__all__`, where they would hide Python's own.
NOT_STARRED = {".ops": ["abs", "slice", "sum"]}
# The keys of these objects are data, such as the names of runtimes or of stages.
KEYED_BY_DATA = ("kernels", "refused", "runtimes", "saturated", "wrapped", "rules")
KEYED_BY_DATA += ("constants", "constants.*", "fields", "fields.*", "bits")

LSTM = Path(__file__).parents[2] / "examples" / "tflm_lstm"
MODEL = f"{LSTM / 'model.tflite'}", "--input", f"{LSTM / 'input.npy'}"
FLOAT_MODEL = str(example.FLOAT_MODEL), "--data", "samples.npy", "--backend", "reference"
INT8_MODEL = str(example.MODEL), "--data", "samples.npy"
SCRIPTS = {
    "verify MODEL": ["verify", *MODEL, "--got", f"{LSTM / 'uart.log'}", "--runtime", "litert_ref"],
    "run": ["run", *MODEL, "--runtime", "tflm", "--backend", "reference"],
    "inspect": ["inspect", "hazard.tflite"],
    "compare": ["compare", *MODEL, "--backend", "reference"],
    "vectors": ["vectors", "requantize", "-o", "set", "--cases", "2", "--format", "hex"],
    "verify DIR": ["verify", "cases", "--got", "narrow.npy"],
    "explore DUMP": ["explore", str(example.SAMPLES)],
    "explore MODEL": ["explore", *FLOAT_MODEL, "--vary", "cell_scale"],
    "explore INT8": ["explore", *INT8_MODEL],
    "explore INT8 -o": ["explore", *INT8_MODEL, "-o", "retuned.tflite"],
    "explore INT8 --sweep": ["explore", *INT8_MODEL, "--sweep", "0"],
    "quantize": ["quantize", *FLOAT_MODEL, "-o", "quantized.tflite"],
    "multiplier": ["multiplier", "0.02", "0.004", "0.01", "--acc", "5"],
}


def signature(name, function):
    """Without annotations, whose text varies with the versions of Python and NumPy."""
    parameters = inspect.signature(function).parameters.values()
    return f"{name}{inspect.Signature([p.replace(annotation=p.empty) for p in parameters if p.name != 'self'])}"


def members(kind):
    fields = [field.name for field in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
    own = [member for base in kind.__mro__ if base.__module__.startswith("qarith") for member in vars(base)]
    internal = {"document", *INTERNAL.get(kind.__name__, ())}
    return [member for member in {*fields, *own} - internal if not member.startswith("_")]


def member_lines(name, kind):
    for member in members(kind):
        value = getattr(kind, member, None)
        is_method = inspect.isfunction(value) or inspect.ismethod(value)
        yield signature(f"{name}.{member}", value) if is_method else f"{name}.{member}"


def result_classes():
    return [getattr(importlib.import_module(f"qarith.{m}"), name) for m, names in RESULTS.items() for name in names]


def exported():
    for package in PACKAGES:
        module = importlib.import_module(f"qarith{package}")
        for attribute in (*module.__all__, *NOT_STARRED.get(package, ())):
            yield f"qarith{package}.{attribute}", getattr(module, attribute)


def python_lines():
    results = result_classes()
    for kind in results:
        yield from member_lines(f"result {kind.__name__}", kind)
    for name, value in exported():
        if inspect.isclass(value) and issubclass(value, Exception):
            yield from (f"{name} is a {base.__name__}" for base in value.__mro__[1:] if base is not object)
        elif not callable(value) or value in results:
            yield name
        else:
            yield signature(name, value)
            if inspect.isclass(value):
                yield from member_lines(name, value)


def record_lines():
    """A saved runtime record holds these names."""
    for name in runtimes.names():
        record = runtimes.get(name).to_dict()
        yield f"runtime {name}"
        yield from (f"record {key}" for key in record)
        yield from (f"record delegate.{key}" for key in record["delegate"] or ())
        for by_types in record["operators"].values():
            yield from (f"record {fields['kind']}: {' '.join(sorted(fields))}" for fields in by_types.values())


def flag_lines():
    for name in entry.COMMANDS:
        for parameter in importlib.import_module(f"qarith.cli.{name}").command.params:
            if isinstance(parameter, click.Argument):
                words = ["command", name, parameter.metavar or parameter.name.upper()]
                yield " ".join([*words, "required"] if parameter.required else words)
                continue
            if (default := parameter.to_info_dict()["default"]) is not None:
                yield f"default {name} {max(parameter.opts, key=len)} {default!r}"
            words = ["command", name, *parameter.opts, *parameter.secondary_opts]
            if not parameter.is_flag:
                words.append("|".join(getattr(parameter.type, "choices", ["VALUE"])))
            yield " ".join(words + [trait for trait in ("multiple", "required") if getattr(parameter, trait)])


def key_paths(value, path=""):
    if isinstance(value, list):
        for item in value:
            yield from key_paths(item, path)
    elif isinstance(value, dict):
        for key, item in value.items():
            inner = f"{path}.*" if path.endswith(KEYED_BY_DATA) else f"{path}.{key}"
            yield inner
            yield from key_paths(item, inner)


def printed(arguments):
    with contextlib.redirect_stdout(io.StringIO()) as out:
        return main(arguments), out.getvalue()


def script_lines():
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        lstm_model(cell_clip=1e-5).save("hazard.tflite")
        np.save("samples.npy", np.load(example.SAMPLES)["input0"][:4])
        cases = operator_vectors(ops.requantize, cases=4)
        cases.save("cases")
        np.save("narrow.npy", cases.arrays["expected"].clip(-127, 127))
        for name, arguments in SCRIPTS.items():
            status, text = printed([*arguments, "--json"])
            yield f"exit {status} from {name}{' on a mismatch' if name.startswith('verify') else ''}"
            yield from (f"json {name} {path}" for path in key_paths(json.loads(text)))
    yield from (f"json runtimes .{key}" for key in json.loads(printed(["runtimes", "--json"])[1]))
    yield f"exit {printed(['runtimes', 'unknown'])[0]} on bad input"
    yield f"exit {streams.INTERRUPTED} when interrupted"
    yield f"exit {streams.PIPE_CLOSED} when the pipe is closed"


def current_surface():
    causes = (f"cause {id}" for id in (*GENERAL, *KNOWN, *(f"runtime:{name}" for name in runtimes.names())))
    return {*causes, *python_lines(), *record_lines(), *flag_lines(), *script_lines()}


def recorded_surface():
    return set(SNAPSHOT.read_text().splitlines())


def test_nothing_public_is_lost_or_changed():
    assert broken(recorded_surface(), current_surface()) == []


def is_described(kind, member):
    """By a docstring of its own, or by a line of its class's that begins with its name."""
    value = inspect.getattr_static(kind, member, None)
    has_own = inspect.isroutine(value) or isinstance(value, property)
    return (has_own and value.__doc__) or re.search(rf"^ *(\w+, )*{member}(, \w+)*: ", kind.__doc__, re.MULTILINE)


def test_every_public_name_is_described():
    named = {name: value for name, value in exported() if callable(value)}
    assert [name for name, value in named.items() if not value.__doc__] == []
    kinds = {*result_classes(), *filter(inspect.isclass, named.values())}
    assert [f"{k.__name__}.{member}" for k in kinds for member in members(k) if not is_described(k, member)] == []


if __name__ == "__main__":
    surface = current_surface()
    if breaks := broken(recorded_surface(), surface):
        raise SystemExit("\n".join(["These promises are broken:", *breaks]))
    SNAPSHOT.write_text("".join(f"{line}\n" for line in sorted(surface)))
