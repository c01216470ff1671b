"""What MkDocs needs to build the manual: a hook that finds the pages, and a Griffe extension for the API reference."""

import re
from pathlib import Path

import griffe
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parents[1]
PUBLISHED = ["*.md", "LICENSE", "docs/**/*.*", "examples/*/*.*", "scripts/*.py"]
PUBLISHED += ["tests/data/README.md", "tests/project/api.txt"]


def on_files(files, config):
    """The site mirrors the checkout, so that one relative link works in both."""
    theme = [file for file in files if file.src_dir != config.docs_dir]
    paths = sorted(path.relative_to(ROOT).as_posix() for pattern in PUBLISHED for path in ROOT.glob(pattern))
    return Files(theme + [File(path, str(ROOT), config.site_dir, config.use_directory_urls) for path in paths])


def as_markdown(docstring):
    """Docstrings are plain text, in which 2**n is no emphasis and [batch, time] is no link."""
    return "\n\n".join(map(paragraph_as_markdown, docstring.split("\n\n")))


def paragraph_as_markdown(text):
    if text.startswith(">>>"):
        return f"```pycon\n{text}\n```"
    if text.startswith("    "):
        return text
    escaped = re.sub(r"(`[^`]*`)|([*_\[\]])", lambda found: found[1] or f"\\{found[2]}", text)
    if all(re.match(r"\w+: |  ", line) for line in text.splitlines()):
        return re.sub(r"^([^ ]+): ", lambda found: "- `{}`: ".format(found[1].replace("\\", "")), escaped, flags=re.M)
    return escaped


class PlainDocstrings(griffe.Extension):
    def on_object(self, *, obj, **_):
        if obj.docstring:
            obj.docstring.value = as_markdown(obj.docstring.value)
