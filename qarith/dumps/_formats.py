"""The formats and element types, and the suffix that stands for each format."""

from pathlib import Path

from qarith._support.arguments import choice

_SUFFIXES = {
    "npy": ".npy",
    "npz": ".npz",
    "raw": ".bin .raw",
    "c": ".h .hh .hpp .c .cc .cpp .inc .ino",
    "hex": ".hex .mem .memh .vmem",
    "memb": ".memb",
    "coe": ".coe",
    "mif": ".mif",
    "ihex": ".ihex .ihx .srec .s19",
    "xxd": ".xxd",
    "csv": ".csv .tsv",
    "text": ".txt .log",
}
FORMATS = tuple(_SUFFIXES)
TYPES = (*(f"{kind}{bits}" for bits in (8, 16, 32, 64) for kind in ("int", "uint")), "float16", "float32", "float64")


def named_format(path: Path, format: str | None) -> str | None:
    """`format` if there is one, or else the format of the suffix, if that is known."""
    if format is not None:
        return choice(format, "format", FORMATS)
    return next((name for name, suffixes in _SUFFIXES.items() if path.suffix.lower() in suffixes.split()), None)
