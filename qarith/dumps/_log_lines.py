"""Splits console output into runs of numbers, each with the label printed before it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from qarith.dumps._comments import without_comments, without_log_prefixes
from qarith.dumps._words import GARBLED, HEX_ADVICE, NUMBER

ITEM = re.compile(rf"\.{{3,}}|{NUMBER}", re.IGNORECASE)
_MARKS = r"\s,;|\[\](){}"
_RUN = re.compile(rf"(?:[{_MARKS}]|\.{{3,}}+|(?>{NUMBER})(?=[{_MARKS}]|\.\.\.|$)|-$)*+", re.IGNORECASE)
_WRAPPER = re.compile(
    r"\b(?:np\.|numpy\.|torch\.|tf\.)?(?:array|tensor|u?int\d+|float\d+)(?=\((?:\[|[-\d.e]++[,)]))|\btf\.Tensor(?=\()"
    r"|\b(?:dtype|device|grad_fn|requires_grad)=[\w.:'<>]++|\b(?:shape|size)=\([\d, ]*+\)|\bnumpy=|<tf\.Tensor:"
)
_DELIMITER = re.compile(r"=>|->|[:=]")
_INDEX = re.compile(r"(?:\[ *+\d{1,9}(?:, *+\d{1,9})*+\])++$")
_HEX_WORDS = re.compile(r"[\s,\[]*+(?:(?:[\da-f]{2}){1,4}+\b[\s,\]]*+)++", re.IGNORECASE)
_MAX_LABEL = 200


@dataclass
class Run:
    """`text` is the numbers and their punctuation. A run with no numbers is a heading, or prose if unlabelled."""

    line: int
    label: str
    text: str
    flaw: str = ""

    def __post_init__(self) -> None:
        self.text = self.text.strip()
        self.label = self.label.strip(" \t,;|")[-_MAX_LABEL:]
        self.items: list[str] = ITEM.findall(self.text)
        subscript = _INDEX.search(self.label) or re.search(r"\b\d{1,9}$", self.label)
        self.index = tuple(map(int, re.findall(r"\d+", subscript[0]))) if subscript else ()
        self.opens = self.text.count("[") + self.text.count("{") - self.text.count("]") - self.text.count("}")

    @property
    def is_list(self) -> bool:
        return len(self.items) > 1 or "[" in self.text or "{" in self.text


def runs(text: str) -> Iterator[Run]:
    if not re.search(r"^[^#\n]", text, re.MULTILINE):  # a ModelSim transcript
        text = re.sub(r"(?m)^#", "", text)
    text = re.sub(r"(?m)^[ \t]*+#.*|[ \t]#[ \t].*|^(?:>>>|\$|In \[\d+\]:) .*", "", text)
    if re.search(r'\{\s*+"', text):  # JSON, whose braces hold no list
        text = re.sub(r'[{}"]', " ", text)
    text = _WRAPPER.sub("", without_log_prefixes(without_comments(text)))
    text = re.sub(r"(?m)torch\.Size|^(?=\((?:\d++,|\d++(?:, \d++)++)\)$)", "shape: ", text)
    for line, content in enumerate(map(str.strip, text.split("\n")), start=1):
        if _RUN.fullmatch(content):
            if content:
                yield Run(line, "", content)
        else:
            yield from _labelled_runs(line, content)


def _split(piece: str) -> tuple[str, str]:
    """The run that `piece` starts with, and the rest."""
    match = _RUN.match(piece)
    run = match[0] if match else ""
    # In "5 (3 ms)" and "[1 2] 3 values" the last number belongs to the words after it.
    if len(run) < len(piece) and (aside := re.search(r"(?<=[\d\]}])\s++\([^()\[]*+$|(?<=[\]}])[^][{}]*+$", run)):
        run = run[: aside.start()]
    return run, piece[len(run) :]


def _labelled_runs(line: int, content: str) -> Iterator[Run]:
    label, *pieces = _DELIMITER.split(content)
    if not pieces:
        yield _last_run(line, "", content)
        return
    run, rest = _split(label)
    if rest and len(ITEM.findall(run)) > 1:  # another message broke into a list
        yield Run(line, "", run, _flaw(rest))
    for piece in pieces[:-1]:
        run, rest = _split(piece)
        if rest.strip() and ITEM.search(run):
            yield Run(line, label, run, "" if run.rstrip()[-1] in "]})" or run[-1] in " \t,;|" else _flaw(rest))
            label = rest
        else:
            label = f"{label[-_MAX_LABEL:]}: {piece.strip()}" if piece.strip() else label
    yield _last_run(line, label, pieces[-1])


def _last_run(line: int, label: str, piece: str) -> Run:
    piece = re.sub(r"(?<=[\d\].])\s++\([^()]*+\)$", "", piece)  # "-5 (0xfb)"
    run, rest = _split(piece)
    count = len(ITEM.findall(run))
    if not rest or (count > 1 and "..." in run):
        return Run(line, label, run)
    if _HEX_WORDS.fullmatch(piece):
        return Run(line, label, "0, 0", f"{piece.strip()!r:.40} is not decimal: {HEX_ADVICE}")
    if count and run.rstrip()[-1] in "]}":
        return Run(line, label, run)
    if count > 1 or (count and _INDEX.search(label.strip()[-_MAX_LABEL:])):
        return Run(line, label, run, "" if re.fullmatch(r"(?i)done\W*|end|ok", rest) else _flaw(rest))
    if not label and GARBLED.fullmatch(piece):
        return Run(line, label, "0", _flaw(piece))
    if re.fullmatch(r"(?i)[xz]+|-?\d+(?![\d.]|[mun]?s$|%|[km]i?b$|[km]hz$)\S+", rest):
        return Run(line, label, "0", _flaw(rest))
    words, tail = _split_tail(re.sub(r"(?<=[\]}])[^][{}]++$", "", piece) if "," in piece else piece)
    if not ITEM.search(tail) or tail.strip().startswith("..."):
        return Run(line, "", "")
    spoilt = re.fullmatch(r"(?i)[\s\[]*(?:[-+]?\d\S*|[xz]+|\W+)(?:[\s,]+\S+)?\s*", words[:_MAX_LABEL])
    if spoilt:
        return Run(line, label, f"0, {tail}", _flaw(rest))
    return Run(line, f"{label}: {words.strip()}" if label else words, tail)


def _split_tail(piece: str) -> tuple[str, str]:
    """The words that `piece` starts with, and the run that ends it: "layer 2 out" and "1 2 3"."""
    end = 0
    for word in re.finditer(rf"[^{_MARKS}]++(?:\[\d++\])*+", piece):
        if word[0] == "-" or not _RUN.fullmatch(word[0]):
            end = word.end()
    # In "tensor 0 [1 2 3]" the list is what the brackets hold.
    if bracket := re.compile(r"[\[{]").search(piece, end):
        end = bracket.start()
    return piece[:end], piece[end:].lstrip(")]")


def _flaw(rest: str) -> str:
    unknown = re.match(r"(?i)[xz]+\b", rest)
    return f"{rest.strip()!r:.40} {'is unknown: the simulation never set it' if unknown else 'is not a number'}"
