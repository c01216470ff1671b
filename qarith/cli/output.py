"""How every command shows its result."""

import json
import math
import os
from pathlib import Path
from typing import Any

import click

from qarith._support.files import require_writable
from qarith.errors import DomainError
from qarith.report import print_document


class _NewFile(click.Path):
    """Refused before the work, which may be long."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if not os.path.isdir(Path(value).parent):
            raise DomainError(f"cannot write {value}: its folder does not exist")
        if os.path.isfile(value) or not os.path.exists(value):  # A device, such as /dev/null, can take several.
            require_writable(Path(value))
            outputs, target = ctx.meta.setdefault("qarith.outputs", set()) if ctx else set(), os.path.realpath(value)
            if target in outputs:
                raise DomainError(f"{value} is given for two outputs: give a different name to each")
            outputs.add(target)
        return super().convert(value, param, ctx)


FILE, NEW_FILE = click.Path(path_type=Path), _NewFile(path_type=Path, dir_okay=False, readable=False)
json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON, for scripts.")
html_option = click.option("--html", type=NEW_FILE, metavar="FILE", help="Also write the result as a page with plots.")


def _strict(value: Any) -> Any:
    """JSON has no infinity and no NaN."""
    if isinstance(value, dict):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def show(result: Any, as_json: bool, html: Path | None = None) -> None:
    """`result` is a `report.Showable` with a `to_dict`."""
    if html is not None:
        result.save_html(html)
    if as_json:
        click.echo(json.dumps(_strict(result.to_dict()), indent=2))
    else:
        print_document(result.document())
