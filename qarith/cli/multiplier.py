"""qarith multiplier."""

import click

from qarith.cli.output import json_option, show
from qarith.errors import DomainError


def _scale(text: str) -> float:
    numerator, is_fraction, denominator = text.partition("/")
    try:
        return float(numerator) / float(denominator if is_fraction else 1)
    except (ValueError, ZeroDivisionError):
        raise DomainError(f"{text!r:.40} is neither an option nor a scale such as 0.0039, 3.9e-3 or 1/255") from None


# Unknown options pass as arguments, so that a negative scale gets the message that it deserves.
@click.command("multiplier", context_settings={"ignore_unknown_options": True})
@click.argument("scales", metavar="SCALE | INPUT WEIGHT OUTPUT", nargs=-1, required=True)
@click.option("--acc", type=int, metavar="N", multiple=True, help="Also rescale this accumulator under each rule.")
@click.option(
    "--bits", type=click.IntRange(2, 32), default=32, show_default=True, help="The multiplier's width, with its sign."
)
@json_option
def command(scales: tuple[str, ...], acc: tuple[int, ...], bits: int, as_json: bool) -> int:
    """Turn a scale into a multiplier and a shift.

    Give the real multiplier, or the scales of the input, the weights and the output. Those three are first taken back
    to float32, as the file holds them, so decimals copied from a viewer give the runtime's own bits.

    \b
      qarith multiplier 0.00144 --acc 7984 --acc -7984
      qarith multiplier 0.0245 0.00404 0.0133
    """
    from qarith.explore.multiplier import describe_multiplier

    show(describe_multiplier([_scale(text) for text in scales], acc, bits), as_json)
    return 0
