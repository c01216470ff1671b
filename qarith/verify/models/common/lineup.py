"""Several runtimes on one model, side by side and a node at a time."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import copy

from qarith._support.arguments import choice
from qarith._support.wording import grouped
from qarith.errors import QarithError, UnsupportedError
from qarith.graph.executor import Moment
from qarith.graph.program import Program
from qarith.graph.structure import Graph
from qarith.ops.calls import BACKENDS, Backend
from qarith.runtimes.lookup import get, names
from qarith.runtimes.record import Runtime
from qarith.verify.models.common.inputs import Stimulus
from qarith.verify.models.common.runtime_runner import RuntimeRunner

Progress = Callable[[int, int], None]


def model_runtimes() -> list[Runtime]:
    """The built-in runtimes that load models."""
    return [runtime for runtime in map(get, names()) if "model" in runtime.operators]


def distinct_reasons(reasons: Mapping[str, str]) -> list[tuple[list[str], str]]:
    """Each reason for a refusal after the runtimes that have it, where it differs by more than a runtime's name."""
    nameless = {name: re.sub(rf"\b{re.escape(name)}\b", "", reason) for name, reason in reasons.items()}
    return [(names, reasons[names[0]]) for names, _ in grouped(nameless)]


class Lineup:
    """The runtimes that accept a model, by name, and why the others do not. A `required` one must.

    `first_alike` takes each name to the first runtime whose plans are all the same. Only that one is run.
    """

    def __init__(
        self, graph: Graph, runtimes: Sequence[Runtime], backend: Backend, required: Sequence[Runtime] = ()
    ) -> None:
        self.graph, self._required = graph, {runtime.name for runtime in required}
        self.backend = backend if callable(backend) else choice(backend, "backend", BACKENDS)
        self.runners: dict[str, RuntimeRunner] = {}
        self.refused: dict[str, QarithError] = {}
        self.first_alike: dict[str, str] = {}
        if not (graph.working or graph.lacking()) or not graph.outputs:
            raise UnsupportedError("the model has no operator or no output")
        for runtime in runtimes:
            try:
                self._add(runtime)
            except QarithError as error:
                self._refuse(runtime.name, error)
        self._require_one()

    def _add(self, runtime: Runtime) -> None:
        earlier = self.distinct()
        runner = self.runners[runtime.name] = RuntimeRunner(
            Program(self.graph, runtime), self.backend, [*earlier.values()]
        )
        self.first_alike[runtime.name] = next((name for name in earlier if runner.is_like(earlier[name])), runtime.name)

    def _refuse(self, name: str, error: QarithError) -> None:
        if name in self._required:
            raise error
        self.runners.pop(name, None)
        self.refused[name] = error

    def _require_one(self) -> None:
        if not self.runners:
            raise self.refusal()

    def refusal(self, advice: str = "") -> QarithError:
        """Why the runtimes that refuse do so, as one error."""
        kind = type(next(iter(self.refused.values())))
        return kind("; ".join(reason for _, reason in distinct_reasons(self.reasons())) + advice)

    def reasons(self) -> dict[str, str]:
        return {name: str(error) for name, error in self.refused.items()}

    @property
    def first(self) -> RuntimeRunner:
        return next(iter(self.runners.values()))

    def distinct(self) -> dict[str, RuntimeRunner]:
        return {name: runner for name, runner in self.runners.items() if self.first_alike[name] == name}

    def of_only(self, names: Iterable[str]) -> "Lineup":
        """Just these runtimes, and those that stand for them."""
        kept, fewer = {each for name in names for each in (name, self.first_alike[name])}, copy(self)
        fewer.runners = {name: runner for name, runner in self.runners.items() if name in kept}
        fewer.refused = {}
        return fewer

    def drop(self, name: str, error: QarithError) -> None:
        """A runtime that leaves the inputs undefined takes those that are alike with it."""
        for alike in [other for other in self.runners if self.first_alike[other] == name]:
            self._refuse(alike, error)
        self._require_one()

    def walk(self, stimulus: Stimulus, progress: Progress | None = None) -> Iterator[dict[str, Moment]]:
        """The moment of each distinct runtime, in step."""
        walks = {name: runner.run(stimulus) for name, runner in self.distinct().items()}
        total = len(stimulus) * len(self.graph.working)
        for done in range(total):
            moments = {}
            for name in [name for name in walks if name in self.runners]:
                try:
                    moments[name] = next(walks[name])
                except UnsupportedError as error:
                    self.drop(name, error)
            yield moments
            if progress is not None:
                progress(done + 1, total)
