"""An operator that gives its next state beside its output, in `check` and `diagnose`."""

from qarith import QTensor, ops, verify
from qarith.verify.cases import directed_case

OPTIONS = {"rank": 2, "runtime": "tflm"}


def right(*args):
    return ops.svdf(*args, **OPTIONS, backend="reference")


def keeping_the_old_state(*args):
    return right(*args)[0], args[4]


def test_the_output_may_come_with_the_state_or_alone():
    assert verify.check(right, ops.svdf, cases=4, **OPTIONS).ok
    assert verify.check(lambda *args: right(*args)[0], ops.svdf, cases=4, **OPTIONS).ok


def test_a_wrong_state_fails_a_right_output():
    args = directed_case(ops.svdf, 0, 0, **OPTIONS).args
    assert not verify.check(keeping_the_old_state, ops.svdf, cases=2, **OPTIONS).ok
    assert "stage among those given is state" in str(
        verify.diagnose(keeping_the_old_state(*args), ops.svdf, *args, **OPTIONS)
    )
    assert not verify.diagnose(keeping_the_old_state(*args), ops.svdf, *args, **OPTIONS).ok


def test_a_lost_state_is_named():
    *constants, state, output = args = directed_case(ops.svdf, 0, 0, **OPTIONS).args
    got = right(*constants, QTensor(state.data * 0, state.qparams), output)
    assert verify.diagnose(got, ops.svdf, *args, **OPTIONS).causes[0].ids == ("state_cleared",)
