"""How every command shows its result."""

import json
import math
import os
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import click
import numpy as np

from qarith._support.files import require_writable
from qarith.errors import DomainError
from qarith.report import print_document

_VALUES_AT_ONCE = 2**14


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


class _NewModel(_NewFile):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        from qarith import formats

        if formats.is_c_source(Path(value)):
            raise DomainError(f"{value} names C source: save the model as {formats.SUFFIX}, then use `xxd -i`")
        return super().convert(value, param, ctx)


FILE = click.Path(path_type=Path)
NEW_FILE, NEW_MODEL = (kind(path_type=Path, dir_okay=False, readable=False) for kind in (_NewFile, _NewModel))
json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON, for scripts.")
html_option = click.option("--html", type=NEW_FILE, metavar="FILE", help="Also write the result as a page with plots.")


def _strict(value: Any) -> Any:
    """JSON has no infinity and no NaN."""
    if isinstance(value, dict):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _indented(value: Any, margin: str) -> str:
    return json.dumps(_strict(value), indent=2).replace("\n", margin)


def _json_pieces(value: Any, margin: str) -> Iterator[str]:
    """As lists, an array's values take a hundred bytes each, so a large one goes some rows at a time."""
    if not isinstance(value, np.ndarray) or value.size <= _VALUES_AT_ONCE:
        yield _indented(value.tolist() if isinstance(value, np.ndarray) else value, margin)
        return
    rows = _VALUES_AT_ONCE // value[0].size
    for start in range(0, len(value), rows or 1):
        yield "," if start else "["
        if rows:
            yield _indented(value[start : start + rows].tolist(), margin).removeprefix("[").removesuffix(f"{margin}]")
        else:
            yield f"{margin}  "
            yield from _json_pieces(value[start], f"{margin}  ")
    yield f"{margin}]"


def print_json(fields: Mapping[str, Any]) -> None:
    """A field may be an array."""
    for place, (name, value) in enumerate(fields.items()):
        sys.stdout.write(f"{',' if place else '{'}\n  {json.dumps(name)}: ")
        sys.stdout.writelines(_json_pieces(value, "\n  "))
    click.echo("\n}")


def show(result: Any, as_json: bool, html: Path | None = None) -> None:
    """`result` is a `report.Showable` with a `to_dict`."""
    if html is not None:
        result.save_html(html)
    if as_json:
        click.echo(json.dumps(_strict(result.to_dict()), indent=2))
    else:
        print_document(result.document())
