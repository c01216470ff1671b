"""Outputs of the real runtimes on small files. tests/data/README.md gives their origin."""

import io
import tarfile
from collections import defaultdict
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np

from qarith import QParams, QTensor, UnsupportedError, formats, ops, tflite
from qarith.runtimes.builtin import BUILTIN
from tests.live.real import difference

DATA = Path(__file__).parents[1] / "data"
DIRECTED, RANDOM = DATA / "directed_outputs.tar.xz", DATA / "random_outputs.tar.xz"


@dataclass(eq=False)
class Case:
    """Arrays have a leading axis of invocations. `outputs` has a list for each runtime, empty if it refuses."""

    name: str
    file: bytes
    inputs: list
    outputs: dict

    @cached_property
    def model(self):
        return tflite.load(self.file)

    @cached_property
    def operators(self):
        return {node.spec.name for node in formats.open_graph(self.model).nodes if node.spec}

    @cached_property
    def types(self):
        return {tensor.dtype.name for tensor in self.model.tensors}

    def departure(self, name, runtime=None, backend="reference"):
        """How qarith departs from what was recorded for `name`, or None. `runtime` can stand in for that record."""
        wanted = list(zip(*self.outputs[name], strict=True))
        if "lstm" in self.operators:
            backend = "cpu"  # The formulas are slow over many steps.
        try:
            interpreter = tflite.Interpreter(self.model, runtime or name, backend)
            count = len(self.inputs[0]) if self.inputs else max(len(wanted), 1)
            ours = [interpreter.run(*(x[at, ...] for x in self.inputs)) for at in range(count)]
        except UnsupportedError as error:
            return f"only qarith refuses: {error}" if wanted else None
        if not wanted:
            return "the runtime refuses it, and qarith does not"
        return difference(self.model, ours, [[np.asarray(output) for output in run] for run in wanted])


def numbered(arrays, prefix):
    return [arrays[f"{prefix}{at}"] for at in range(sum(key.startswith(prefix) for key in arrays))]


def read(path):
    with tarfile.open(path) as archive:
        members = {member.name: archive.extractfile(member).read() for member in archive}
    cases = []
    for name in (member.removesuffix(".tflite") for member in members if member.endswith(".tflite")):
        arrays = dict(np.load(io.BytesIO(members[f"{name}.npz"])))
        distinct = {str(runtime): str(alike) for runtime, alike in arrays["runtimes"]}
        outputs = {runtime: numbered(arrays, f"{alike}/output") for runtime, alike in distinct.items()}
        cases.append(Case(name, members[f"{name}.tflite"], numbered(arrays, "input"), outputs))
    return cases


def _arrays(case):
    """Equal outputs are stored once: "runtimes" pairs each runtime with the first that gives the same."""
    arrays, first = {f"input{at}": x for at, x in enumerate(case.inputs)}, {}
    pairs = []
    for runtime, outputs in case.outputs.items():
        alike = first.setdefault(tuple((y.shape, y.tobytes()) for y in outputs), runtime)
        arrays.update({f"{alike}/output{at}": y for at, y in enumerate(outputs)})
        pairs.append((runtime, alike))
    return {**arrays, "runtimes": np.array(pairs)}


def write(path, cases):
    with tarfile.open(path, "w:xz", preset=9) as archive:
        for case in cases:
            arrays = io.BytesIO()
            np.savez(arrays, **_arrays(case))
            for suffix, content in ((".tflite", case.file), (".npz", arrays.getvalue())):
                member = tarfile.TarInfo(case.name + suffix)
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))


@dataclass(eq=False)
class LayerNormCase:
    """The same, for the one operator that no file holds by itself."""

    name: str
    arrays: dict
    outputs: dict

    operators, types = frozenset({"qlstm_layer_norm"}), frozenset({"int16"})

    def departure(self, name, runtime=None, backend="reference"):
        x, weight, scale, bias = (self.arrays[key] for key in ("x", "weight", "weight_scale", "bias"))
        weight = QTensor(weight, QParams(scale, 0, "int16"))
        try:
            got = ops.qlstm_layer_norm(x, weight, bias, runtime=runtime or name, backend=backend)
        except UnsupportedError as error:
            return f"only qarith refuses: {error}"
        return None if np.array_equal(got.data, self.outputs[name][0]) else "the codes differ"


def layer_norm_cases():
    stored = defaultdict(dict)
    for key, array in np.load(DATA / "layer_norm.npz").items():
        name, part = key.split("/")
        stored[name][part] = array
    sources = {name: "tflite_neon" if "arm64" in name else name for name in BUILTIN}
    return [
        LayerNormCase(name, arrays, {runtime: [arrays[key]] for runtime, key in sources.items() if key in arrays})
        for name, arrays in stored.items()
    ]


@cache
def cases():
    return read(RANDOM) + read(DIRECTED) + layer_norm_cases()


@cache
def covered_operators():
    """The operators of `qarith.ops` for which some runtime's output is recorded."""
    return {operator for case in cases() if any(case.outputs.values()) for operator in case.operators}
