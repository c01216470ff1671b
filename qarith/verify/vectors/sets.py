"""A vector set, and its saving as a folder."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from qarith import __version__
from qarith._support.arguments import Array, choice
from qarith._support.files import Content, PathLike, as_path
from qarith.dumps import encoders
from qarith.errors import DomainError
from qarith.verify.given_dumps import Layout
from qarith.verify.vectors import manifest
from qarith.verify.vectors.exported_files import Contents, Files, exported
from qarith.verify.vectors.folder import write_folder

FORMATS = ("npz", "c", "hex", "csv", "tflite", "memb", "coe", "mif")
STEPS = "steps.txt"


@dataclass(frozen=True, eq=False, repr=False)
class VectorSet:
    """Inputs, constants and expected values, ready to be saved.

    title: one line about where they come from.
    arrays: by name, what the files will hold.
    """

    _contents: Contents
    # The manifest's account of where the set comes from, and the files that are there in any format.
    _description: Mapping[str, Any]
    _stored: Mapping[str, bytes]
    _models: Callable[[], Files]
    # The widths that the cases keep to, by array.
    _widths: Mapping[str, int] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"<VectorSet for {self.title}>"

    @property
    def title(self) -> str:
        return self._contents.title

    @property
    def arrays(self) -> Mapping[str, Array]:
        return self._contents.arrays

    def _listing(self, layouts: Mapping[str, Layout]) -> dict[str, Any]:
        return {
            name: {
                "dtype": values.dtype.name,
                "shape": list(values.shape),
                "meaning": meaning,
                **layouts[name]._asdict(),
            }
            for name, (values, meaning) in self._contents.columns.items()
        }

    def save(
        self,
        directory: PathLike,
        formats: Sequence[str] = ("npz",),
        *,
        widths: Mapping[str, int] | None = None,
        per_word: Mapping[str, int] | None = None,
    ) -> list[str]:
        """Write the set as a folder, in place of any earlier set, and return the names of its files.

        In hex, memb, coe and mif files, `widths` gives the bits of an array's values and `per_word` how many of them
        share a word. Their keys are names of arrays, in which * stands for anything.
        """
        target, files = as_path(directory), dict[str, Content](self._stored)
        listed = formats if isinstance(formats, list | tuple | set) else [formats]
        chosen = [str(choice(format, "format", FORMATS)) for format in listed]
        if (widths or per_word) and not set(chosen) & set(encoders.MEMORY_FILES):
            raise DomainError(f"widths and packing are for the formats {', '.join(encoders.MEMORY_FILES)}: add one")
        layouts = self._contents.layouts({**self._widths, **(widths or {})}, per_word)
        for format in chosen:
            files.update(
                self._models() if format == "tflite" else exported(self._contents, format, layouts, target.as_posix())
            )
        head = {"format": manifest.FORMAT, "version": manifest.VERSION, "written_by": f"qarith {__version__}"}
        contents = {**head, **self._description, "arrays": self._listing(layouts), "files": list(files)}
        files[manifest.MANIFEST] = (json.dumps(contents, indent=1) + "\n").encode()
        write_folder(target, files)
        return list(files)
