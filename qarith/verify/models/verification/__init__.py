"""A model's kernels against the float64 reference, and the user's tensors against each runtime.

One run of the model feeds `kernel_check`, and records what `verdict` compares with `user_tensors`. For a
mismatch, that tries `whole_run_causes`, and then finds the `first_bad_operator` and gets its `operator_diagnosis`.
"""

from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from typing import Any

from qarith.errors import DomainError, UnsupportedError
from qarith.formats import ModelLike, open_graph
from qarith.graph.executor import Moment
from qarith.graph.structure import Graph
from qarith.ops.calls import Backend
from qarith.runtimes.catalogue import DESKTOP
from qarith.runtimes.lookup import RuntimeLike, get
from qarith.runtimes.record import Runtime
from qarith.verify.given_dumps import GivenDumps
from qarith.verify.models.common.batches import Batch, run_in_batches
from qarith.verify.models.common.inputs import Stimulus
from qarith.verify.models.common.lineup import Lineup, Progress, model_runtimes
from qarith.verify.models.verification.dumped_places import Dumped, read_dumps
from qarith.verify.models.verification.kernel_check import KernelCheck, check_kernels
from qarith.verify.models.verification.places import Places
from qarith.verify.models.verification.result import Verification
from qarith.verify.models.verification.user_tensors import UserTensors
from qarith.verify.models.verification.verdict import verdict_on
from qarith.verify.models.verification.whole_run_causes import Recorded, Runs


def _lineup(graph: Graph, named: Runtime | None, with_rivals: bool, backend: Backend) -> Lineup:
    """The expected runtimes come first, so that they stand for any that are alike."""
    others = sorted(model_runtimes(), key=lambda runtime: runtime.name not in DESKTOP)
    if named is None:
        return Lineup(graph, others, backend)
    rivals = [runtime for runtime in others if with_rivals and runtime.name != named.name]
    return Lineup(graph, [named, *rivals], backend, required=[named])


def _expected(lineup: Lineup, named: Runtime | None) -> tuple[str, ...]:
    """Any but the desktop runtimes must be asked for, so that adding a runtime turns no verdict."""
    if named is not None:
        return (named.name,)
    if expected := tuple(name for name in lineup.runners if name in DESKTOP):
        return expected
    raise lineup.refusal(f"; with --runtime, one of {', '.join(lineup.runners)} would do")


def _run(
    lineup: Lineup,
    stimulus: Stimulus,
    checks: Mapping[str, KernelCheck],
    user: UserTensors | None,
    progress: Progress | None,
) -> dict[str, Recorded]:
    """Feeds the checks, and gives each runtime's values of what the user has dumped."""
    recorded: dict[str, Recorded] = {name: defaultdict(list) for name in lineup.distinct()}

    def watch(user: UserTensors, name: str, moment: Moment) -> None:
        user.adopt_close_floats(moment)
        try:
            for place, ours in user.stages_at(lineup.runners[name], moment).items():
                recorded[name][place].append(ours)
        except UnsupportedError as error:
            lineup.drop(name, error)

    def take(batch: Batch) -> None:
        check_kernels(checks, batch)
        for name, tensors in batch.kept.items():
            for index, stack in tensors.items():
                recorded[name][index].extend(stack[turn, ...] for turn in range(len(stack)))

    watcher = partial(watch, user) if user and user.needs_every_moment else None
    run_in_batches(lineup, stimulus, take, progress, user.tensors if user else (), watcher)
    return recorded


def verify_model(
    model: ModelLike | Graph,
    inputs: Any = None,
    *,
    got: Any = None,
    runtime: RuntimeLike | None = None,
    reset: bool = False,
    prefix: bool = False,
    backend: Backend = "cpu",
    progress: Progress | None = None,
) -> Verification:
    """Check the kernels on every tensor, for `runtime` or for all that accept the model, and judge `got`.

    `inputs` is an array, or a tuple with one for each input, that may have a leading axis of invocations. Without it
    they are seeded. State carries from one invocation to the next unless `reset`.

    `got` is your output in the same form, or a dict from any tensors' indices or names to your values. A stage goes
    by a name such as operator2_stage_acc. With `prefix` they may stop early.
    The result is `ok` if `runtime` gives them or, without one, if tflm, litert_ref,
    litert_opt or litert_xnnpack does. The values of any other runtime are a mismatch with that runtime as its cause.
    """
    graph, named = open_graph(model), None if runtime is None else get(runtime)
    if got is None and backend == "reference":
        raise DomainError("the reference back end cannot be checked against itself: give another, or values to judge")
    lineup, stimulus = _lineup(graph, named, got is not None, backend), Stimulus.of(graph, inputs, reset)
    places = Places(lineup.first, stimulus)
    got = read_dumps(got, places, {}) if isinstance(got, GivenDumps) else got
    got, unused = got if isinstance(got, Dumped) else (got, [])
    user = None if got is None else UserTensors.of(got, places, prefix)
    checked = [] if backend == "reference" else [named.name] if named else list(lineup.runners)
    checks = {name: KernelCheck(runner, len(stimulus)) for name, runner in lineup.distinct().items() if name in checked}
    recorded = _run(lineup, stimulus, checks, user, progress)
    expected = _expected(lineup, named)
    verdict = verdict_on(Runs(lineup, stimulus, user, recorded, expected, unused)) if user else None
    kernels = {name: checks[lineup.first_alike[name]] for name in checked if name in lineup.runners}
    return Verification(graph, stimulus, kernels, lineup.reasons(), verdict)
