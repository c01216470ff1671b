from qarith.verify.report import Evidence


def separate(trial, found):  # type: ignore[no-untyped-def]
    return Evidence()
