import pytest

from tests.project.promise import broken

CALL = "qarith.f(a, b=1, *, c, d='x')"
OPTION = "command run -o --output npy|npz multiple"

ADDITIONS = [
    (CALL, "qarith.f(a, b=1, e=None, *, c, d='x')"),
    (CALL, "qarith.f(a, b=1, *, e=<factory>, d='x', c)"),
    (CALL, "qarith.f(a=0, b=1, c=2, *more, d='x', **options)"),
    ("result R.f(op, /, *args)", "result R.f(operator, /, *rest, seed=0)"),
    (OPTION, "command run -o --output --out npy|coe|npz multiple"),
    (OPTION, "command run -o --output VALUE multiple"),
    ("command run --data VALUE required", "command run --data VALUE multiple"),
    ("command run --data a|b required", "command run --data a|b|c required"),
    ("command run MODEL required", "command run MODEL"),
    ("record Pooling: kind rule", "record Pooling: kind lanes rule"),
]
BREAKS = [
    (CALL, "qarith.g(a, b=1, *, c, d='x')"),
    (CALL, "qarith.f(a, b=2, *, c, d='x')"),
    (CALL, "qarith.f(a, b=1, *, c, d='y')"),
    (CALL, "qarith.f(a, b=1, *, c, d)"),
    (CALL, "qarith.f(a, b=1, *, c)"),
    (CALL, "qarith.f(a, b=1, *, c, d='x', e)"),
    (CALL, "qarith.f(a, e=0, b=1, *, c, d='x')"),
    (CALL, "qarith.f(a, *, b=1, c, d='x')"),
    (CALL, "qarith.f(a, /, b=1, *, c, d='x')"),
    (CALL, "qarith.f(z, b=1, *, c, d='x')"),
    ("qarith.f(a, b)", "qarith.f(b, a)"),
    ("qarith.f(a, *args)", "qarith.f(a, b=0, *args)"),
    ("qarith.f(a, **options)", "qarith.f(a)"),
    (OPTION, "command run --output npy|npz multiple"),
    (OPTION, "command run -o --output npy multiple"),
    (OPTION, "command run -o --output npy|npz"),
    (OPTION, "command run -o --output npy|npz multiple required"),
    (OPTION, "command verify -o --output npy|npz multiple"),
    ("command run --reset", "command run --reset VALUE"),
    ("command run --seed VALUE", "command run --seed 0|1"),
    ("command run MODEL", "command run MODEL required"),
    ("default run --seed 0", "default run --seed 1"),
    ("record Pooling: kind rule", "record Pooling: kind lanes"),
    ("json run .output0", "json run .output0.values"),
    ("exit 2 on bad input", "exit 3 on bad input"),
]


@pytest.mark.parametrize(("old", "new"), ADDITIONS)
def test_an_addition_keeps_the_promise(old, new):
    assert broken({old}, {new, "qarith.other(x)", "json run .other", "command other --data VALUE required"}) == []


@pytest.mark.parametrize(("old", "new"), BREAKS)
def test_a_loss_or_a_change_breaks_it(old, new):
    assert old in broken({old}, {new})


def test_a_command_may_gain_only_optional_flags():
    required = "command run --board VALUE required"
    assert broken({OPTION}, {OPTION, "command run --width VALUE", required}) == [required]
