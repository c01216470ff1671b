"""What MkDocs needs to build the manual: hooks that find and check the pages, and an extension for docstrings."""

import logging
import re
from pathlib import Path

import griffe
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parents[1]
PUBLISHED = ["*.md", "LICENSE", "docs/**/*.*", "examples/*/*.*", "scripts/*.py"]
PUBLISHED += ["tests/data/README.md", "tests/project/api.txt"]
# How a line begins that describes arguments or attributes: "total, mismatches: ".
NAMES = re.compile(r"^([\w\\]+(?:, [\w\\]+)*): ", re.MULTILINE)


def on_files(files, config):
    """The site mirrors the checkout, so that one relative link works in both."""
    theme = [file for file in files if file.src_dir != config.docs_dir]
    paths = sorted(path.relative_to(ROOT).as_posix() for pattern in PUBLISHED for path in ROOT.glob(pattern))
    return Files(theme + [File(path, str(ROOT), config.site_dir, config.use_directory_urls) for path in paths])


def on_post_build(config):
    """A public name that the API reference lacks fails a strict build."""
    pages = "".join(page.read_text() for page in Path(config.site_dir).glob("docs/api/*.html"))
    listed = set(re.findall(r'id="qarith[\w.]*\.(\w+)"', pages))
    promised = re.findall(r"^qarith[a-z.]*\.(\w+)(?:\(|$)", (ROOT / "tests/project/api.txt").read_text(), re.MULTILINE)
    if missing := sorted(set(promised) - listed):
        logging.getLogger("mkdocs").warning("The API reference lacks %s", ", ".join(missing))


def as_markdown(docstring):
    """Docstrings are plain text, in which 2**n is no emphasis and [batch, time] is no link."""
    return "\n\n".join(map(paragraph_as_markdown, docstring.split("\n\n")))


def paragraph_as_markdown(text):
    if text.startswith(">>>"):
        return f"```pycon\n{text}\n```"
    if text.startswith("    "):
        return text
    escaped = re.sub(r"(`[^`]*`)|([*_\[\]])", lambda found: found[1] or f"\\{found[2]}", text)
    if all(NAMES.match(line) or line.startswith("  ") for line in text.splitlines()):
        return NAMES.sub(lambda found: "- `{}`: ".format(found[1].replace("\\", "").replace(", ", "`, `")), escaped)
    return escaped


class PlainDocstrings(griffe.Extension):
    def on_function(self, *, func, **_):
        if any(decorator.callable_path.endswith(".composite") for decorator in func.decorators):
            del func.parameters["draw"]  # Hypothesis passes it.

    def on_object(self, *, obj, **_):
        if obj.docstring:
            obj.docstring.value = as_markdown(obj.docstring.value)
