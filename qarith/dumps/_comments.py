"""Comments and log prefixes, whose digits are never data. Removing them keeps every line in its place."""

import re

from qarith.dumps._words import fault

_COMMENT = re.compile(r'"(?:[^"\\\n]|\\.)*+"|//[^\n]*|/\*.*?(?:\*/|\Z)', re.DOTALL)
_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_CLOCK = r"(?:\d{2,4}[-/.]\d\d[-/.]\d{2,4}[T ])?\d{1,2}:\d\d:\d\d(?:[.,:]\d{3,9}|\.\d+)?(?:Z|[-+]\d\d:\d\d| [AP]M)?"
_LOG_PREFIX = re.compile(
    rf"""^(?:[ \t]*+(?:
        [EWIDV]\ \([\d:.]+\)                                          # ESP-IDF
      | <(?:err|wrn|inf|dbg)>                                         # Zephyr
      | \[[^][\n]{{0,24}}\d:\d\d[^][\n]{{0,24}}\] (?!\ *=)            # a clock in brackets
      | (?-x:{_CLOCK}) (?:\ *(?:->|>|\||-(?=\ )|[:,;]))?              # Arduino, PlatformIO, Python's logging
      | \[\ *+(?!nan|inf\b|[\w.]++\(-?[\d.])[A-Za-z][^][\n]{{0,60}}\] :?   # a level or a tag, but not [np.int8(5)]
      | \[\ *+[\d.]++\ ?[mu]?s\] :?
      | \[\ *+[\d.]++\] (?=\ *+(?:[-+\w<]|\[[A-Za-z])|\ ++\[[^]\n]*[\ ,])   # uptime, since something else follows
      | \d\d-\d\d\ [\d:.]++\ ++\d++\ ++\d++\ [VDIWEF]\b             # Android
      | \d\d:\d\d(?:\.\d++)?(?=\ )(?:\ ->)?                           # minutes and seconds
      | \d\d>                                                         # SEGGER RTT
    ))++""",
    re.VERBOSE | re.MULTILINE,
)


def without_comments(text: str) -> str:
    """`text` less its C and Verilog comments."""

    def blank(match: re.Match[str]) -> str:
        found = match.group()
        if found.startswith("/*") and not found[2:].endswith("*/"):
            raise fault(text.count("\n", 0, match.start()) + 1, "this /* comment never ends")
        return found if found.startswith('"') else " " + "\n" * found.count("\n")

    return _COMMENT.sub(blank, text)


def without_log_prefixes(text: str) -> str:
    return _LOG_PREFIX.sub("", _COLOUR.sub("", text))
