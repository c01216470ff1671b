"""What `qarith explore` does with a model."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from qarith import explore, formats
from qarith.cli.model_inputs import load_runtime
from qarith.cli.samples import parsed_ranges, read_samples
from qarith.dumps.sources import open_dump
from qarith.errors import DomainError
from qarith.explore.ideal import Progress
from qarith.explore.ideal_model import IdealModel, float_program
from qarith.explore.model_comparison import on_first_runtime_that_takes
from qarith.explore.model_quantization import quantized_graph
from qarith.explore.model_sweep import covering
from qarith.explore.samples import signal_type, tensor_index
from qarith.graph.structure import Graph
from qarith.tensor import QParams


@dataclass(frozen=True)
class Request:
    """The command's options, by their names."""

    file: Path
    dtype: str
    data_format: str | None
    names: tuple[str, ...]
    data: tuple[Path, ...]
    float_file: Path | None
    labels: Path | None
    settings: tuple[str, ...]
    sweep: str | None
    output: Path | None
    vary: str | None
    lstm: int
    runtime: str | None
    reset: bool | None
    backend: str


def _changes(graph: Graph, settings: tuple[str, ...]) -> dict[int, QParams]:
    ranges = {tensor_index(graph, key): ends for key, ends in parsed_ranges(settings).items()}
    return {index: covering(graph, index, ends) for index, ends in ranges.items()}


def _on_floats(graph: Graph) -> Graph:
    """Samples are real values, even for an input that takes codes."""
    real = [
        replace(t, dtype=np.dtype(np.float32), qparams=None) if t.qparams and t.data is None else t
        for t in graph.tensors
    ]
    return replace(graph, tensors=tuple(real))


def _vary_lstm(request: Request, graph: Graph, samples: Any) -> Any:
    kind, named = signal_type(request.dtype), load_runtime(request.runtime) if request.runtime else None
    program, layer = float_program(graph), formats.model_of(graph).lstm(request.lstm)
    ideal = IdealModel.of(program, samples, request.reset)
    runtime: Any = named or on_first_runtime_that_takes(quantized_graph(ideal, kind, None)).runtime
    x, choice = ideal.lstm_input(request.lstm), request.vary or "input_range"
    return explore.sweep_lstm(layer, x, choice, runtime=runtime, dtype=kind, backend=request.backend)


def _asks_for_one_lstm(request: Request, graph: Graph) -> bool:
    """That is the default for a float model that has one."""
    whole = request.float_file or request.labels or request.settings or request.sweep or request.output
    if request.vary and whole:
        raise DomainError("--vary scores one LSTM of a float model, and goes with no option for the whole model")
    has_lstm = any(node.spec is not None and "layer" in node.spec.parameters for node in graph.nodes)
    is_float = not any(tensor.qparams for tensor in graph.tensors)
    return bool(request.vary) or (has_lstm and is_float and not whole)


def _labels(path: Path) -> Any:
    """The file may hold the samples too."""
    dump = open_dump(path, None)
    return dump.read("float32", None, name=dump.find("labels"))


def explore_model(request: Request, progress: Progress) -> tuple[Any, formats.Model | None]:
    """The result to show, and the model to save."""
    if not request.data:
        raise DomainError("a model needs real samples of its input: give --data")
    if request.sweep and request.output:
        raise DomainError("--sweep changes no model: choose a range with --set to save it with -o")
    graph = formats.open_graph(request.file)
    samples = read_samples(_on_floats(graph), request.data, request.data_format, request.names)
    if _asks_for_one_lstm(request, graph):
        return _vary_lstm(request, graph, samples), None
    named = load_runtime(request.runtime) if request.runtime else None
    model, float_model = formats.model_of(graph), request.float_file or None
    if not any(tensor.qparams for tensor in graph.tensors):
        model, float_model = (
            explore.quantize_model(model, samples, request.dtype, named, reset=request.reset),
            request.file,
        )
    if request.settings:
        model = model.with_qparams(_changes(formats.open_graph(model), request.settings), named)
    options: dict[str, Any] = {
        "runtime": named or on_first_runtime_that_takes(formats.open_graph(model)).runtime,
        "float_model": float_model,
        "labels": None if request.labels is None else _labels(request.labels),
        "reset": request.reset,
        "progress": progress,
    }
    if request.sweep:
        return explore.sweep_model(model, samples, request.sweep, **options), None
    if request.output and not request.settings:
        retuned = explore.retune(model, samples, **options)
        return retuned, retuned.model
    return explore.blame(model, samples, **options), model
