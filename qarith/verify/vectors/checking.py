"""Compares a kernel's results with a stored vector set."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from qarith import formats, runtimes
from qarith._support.arguments import instance, integer
from qarith._support.files import PathLike, as_path
from qarith.errors import DomainError
from qarith.verify.given_dumps import GivenDumps, GivenFile, Layout, unused_notes
from qarith.verify.models.common.inputs import Stimulus
from qarith.verify.models.common.lineup import Lineup
from qarith.verify.models.verification import verify_model
from qarith.verify.models.verification.dumped_places import read_dumps
from qarith.verify.models.verification.places import Places, Stage
from qarith.verify.models.verification.result import Verification
from qarith.verify.report import Report
from qarith.verify.vectors.case_results import verify_cases
from qarith.verify.vectors.manifest import MODEL, Stored, load
from qarith.verify.vectors.outcome import agreement, missing_outputs, with_notes


def _verify_model(stored: Stored, given: GivenDumps) -> Report | Verification:
    graph = formats.open_graph(stored.directory / MODEL)
    with stored.reading():
        expected = {
            instance(t["index"], "an index", int): stored.array(t["values"]) for t in stored.manifest["tensors"]
        }
        stimulus = Stimulus.of(graph, tuple(expected[index] for index in graph.inputs), stored.manifest["reset"])
        runtime = runtimes.get(stored.decode(stored.manifest["runtime"]))
        wanted = sum(expected[index].size for index in set(graph.outputs))
        places = Places(Lineup(graph, [runtime], "reference").first, stimulus)
    found = {places.find(name): layout for name, layout in stored.narrow_arrays().items()}
    layouts = {place: layout for place, layout in found.items() if place is not None}
    dumped = read_dumps(given, places, layouts, joins_outputs=True)
    tensors = {
        place: values for place, values in dumped.arrays.items() if not isinstance(place, Stage) and place in expected
    }
    as_stored = all(np.array_equal(values, expected[index].ravel()[: values.size]) for index, values in tensors.items())
    if not as_stored or len(tensors) < len(dumped.arrays):
        options: Any = {"runtime": runtime, "reset": stimulus.reset, "prefix": given.prefix, "backend": "reference"}
        result = verify_model(graph, stimulus.inputs, got=dumped, **options)
        if not result.ok or any(values.dtype.kind == "f" for values in tensors.values() if not as_stored):
            return result
        if not as_stored:
            raise stored.inconsistent()
    notes, outputs = unused_notes(dumped.unused), sum(tensors[i].size for i in set(graph.outputs) & set(tensors))
    notes += missing_outputs(outputs, wanted)
    return with_notes(agreement(sum(values.size for values in dumped.arrays.values())), "model vectors", notes)


def verify_given(directory: PathLike, given: GivenDumps) -> Report | Verification:
    stored = load(as_path(directory))
    return (_verify_model if stored.manifest.get("operator") == "model" else verify_cases)(stored, given)


def verify_vector_set(
    directory: PathLike,
    got: Sequence[PathLike],
    *,
    format: str | None = None,
    prefix: bool = False,
    bits: int | None = None,
    per_word: int | None = None,
) -> Report | Verification:
    """Compare the dumps `got` with the values stored in a set, and diagnose any difference.

    One dump holds all the expected values in order. Several hold a case, a tensor or a stage each, in order or by name,
    and so do the labels of a log and the files of a folder. With `prefix` they may stop early.

    Words are read as they were exported. `format`, `bits` and `per_word` say otherwise, as for `dumps.read`.
    """
    paths = [as_path(path) for path in (got if np.iterable(got) and not isinstance(got, str) else [got])]
    if not paths:
        raise DomainError("got must name at least one file of results")
    layout = None
    if bits is not None or per_word is not None:
        count = 1 if per_word is None else integer(per_word, "per_word", 1)
        layout = Layout(None if bits is None else integer(bits, "bits", 1, 64), count)
    return verify_given(directory, GivenDumps(list(map(GivenFile, paths)), format, prefix, layout))
