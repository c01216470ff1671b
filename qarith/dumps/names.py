"""Any tensor name, made safe as a C identifier, a comment, a spreadsheet cell or a file name."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import TypeVar

from qarith._support.wording import abridged
from qarith.errors import FormatError

Item = TypeVar("Item")

_MAX_LENGTH = 100
# The keywords of C and C++, and what their usual headers and compilers define.
_RESERVED_IN_C = re.compile(
    r"alignas|alignof|and|and_eq|asm|assert|auto|bitand|bitor|bool|break|case|catch|char|class|co_\w+|compl|concept"
    r"|const|consteval|constexpr|constinit|continue|decltype|default|defined|delete|do|double|else|enum|errno|explicit"
    r"|export|extern|false|float|for|friend|goto|if|inline|int|linux|long|main|mutable|namespace|new|noexcept|not"
    r"|not_eq|nullptr|operator|or|or_eq|private|protected|public|register|requires|restrict|return|short|signed|sizeof"
    r"|static|static_assert|std|std(in|out|err)|struct|switch|template|this|thread_local|throw|true|try|typedef|typeid"
    r"|typename|typeof(_unqual)?|union|unix|unsigned|using|virtual|void|volatile|while|xor|xor_eq|\w+_cast|\w+_t"
    r"|(abs|ceil|div|exp|floor|gamma|index|log|pow|round|sqrt|time|a?(sin|cos|tan)h?|[jy][01n])[fl]?"
    r"|NULL|EOF|NAN|INFINITY|(U?INT\w*|SIZE|PTRDIFF|SIG_ATOMIC|WCHAR|WINT)_(MIN|MAX|WIDTH|C)"
)
_RESERVED_ON_WINDOWS = re.compile(r"con|prn|aux|nul|(com|lpt)\d", re.IGNORECASE)


def _word(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "_", name)[-_MAX_LENGTH:].strip("_") or "tensor"


def c_identifier(name: str) -> str:
    """
    >>> c_identifier("model/lstm:0"), c_identifier("3x3"), c_identifier("int")
    ('model_lstm_0', 'tensor_3x3', 'int_')
    """
    word = _word(name)
    if word[0].isdigit():
        return f"tensor_{word}"
    return f"{word}_" if _RESERVED_IN_C.fullmatch(word) else word


def file_name(name: str) -> str:
    """A stem that stays in its folder on any system. Dots within a name, as in `cell_gate.input`, are kept."""
    stem = ".".join(_word(part) for part in name[-_MAX_LENGTH:].split(".") if part) or "tensor"
    return f"tensor_{stem}" if _RESERVED_ON_WINDOWS.fullmatch(stem.partition(".")[0]) else stem


def comment(text: str) -> str:
    """One ASCII line that cannot end, nest or continue a comment in C or Verilog."""
    return re.sub(r"[^ -~]|\\|(?<=\*)/|(?<=/)\*|(?<=\?)\?|^/|/$", "_", text)


def cell(text: str) -> str:
    """One quoted CSV cell that a spreadsheet will not run as a formula."""
    text = "".join(char if char.isprintable() else " " for char in text).strip()
    guard = "'" if text.startswith(("=", "+", "-", "@")) else ""
    return '"' + guard + text.replace('"', '""') + '"'


def distinct(names: Iterable[str], make_safe: Callable[[str], str], reserved: Iterable[str] = ()) -> list[str]:
    """The safe form of each name, numbered where two would be alike, if only on a file system blind to case."""
    taken, results = set(map(str.lower, reserved)), []
    for stem in map(make_safe, names):
        safe, number = stem, 1
        while safe.lower() in taken:
            number += 1
            safe = f"{stem.rstrip('_')}_{number}"
        taken.add(safe.lower())
        results.append(safe)
    return results


def find(known: Collection[str], name: str) -> str | None:
    """`name` as it is, as a file or a C header would spell it, or after a logger's tag, as in "nn: output"."""
    for form in (name, file_name(name), c_identifier(name)):
        if form in known:
            return form
    spelled = _word(name)
    for is_meant in (lambda key: _word(key) == spelled, lambda key: key.endswith(f" {name}")):
        if len(matches := list(filter(is_meant, known))) == 1 and re.search("[A-Za-z0-9]", name):
            return matches[0]
    return None


def pick(items: Mapping[str, Item], name: str | None, kind: str) -> Item:
    """The item called `name`, or by a safe form of it; without a name, the only item."""
    if name is None and len(items) == 1:
        return next(iter(items.values()))
    if name is not None and (found := find(items, name)) is not None:
        return items[found]
    known = abridged([f"{key!r:.60}" for key in items], 12)
    if name is None:
        raise FormatError(f"holds {len(items)} {kind}s: name one of {known}")
    others = f", only {known}" if items else ""
    raise FormatError(f"has no {kind} called {name!r:.60}{others}")
