"""What it takes to draw cases of any operator."""

from contextlib import suppress

from qarith import UnsupportedError
from qarith.verify.cases import CASES, directed_case


def usual_options(name):
    """The options that have no default, and the first of a few runtimes that has the operator."""
    spec = CASES[name]
    size = spec.signature.parameters.get("size")
    options = {"size": 3} if size and size.kind == size.KEYWORD_ONLY else {}
    if "runtime" not in spec.signature.parameters:
        return options
    for runtime in ("tflm", "litert_ref"):
        with suppress(UnsupportedError):
            directed_case(spec.function, 0, 0, runtime=runtime, **options)
            return {"runtime": runtime, **options}
    return {"runtime": "litert_opt", **options}
