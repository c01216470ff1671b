import io
import re
import subprocess
import sys
from dataclasses import dataclass
from html.parser import HTMLParser

import matplotlib
import numpy as np
import pytest

from qarith import FormatError, UnsupportedError
from qarith.report import (
    Axis,
    Bars,
    Document,
    HeatMap,
    Histogram,
    Lines,
    Range,
    Showable,
    Table,
    Text,
    print_document,
    progress,
)

NAME = '_"><b>[/red]$\\frac{$\x1b[2J'
SHOWN = NAME.replace("\x1b", "\\x1b")


@dataclass
class Result(Showable):
    blocks: list
    title: str = "Title"

    def document(self):
        return Document(self.title, self.blocks)


def named_everywhere():
    axis = Axis(NAME, [0.5, 1.0])
    blocks = [
        Text(NAME),
        Table(NAME, [NAME], [[NAME]]),
        Histogram(NAME, [1, 0], [0, 1, 2], NAME, [Range(NAME, 0, 1)]),
        HeatMap(NAME, [[1, np.inf], [np.nan, 2]], axis, axis, NAME, mark=(0, 1)),
        Lines(NAME, axis, {NAME: [0, 0], "other": [0, np.nan]}, NAME, log_y=True),
        Bars(NAME, [NAME, "exact"], [3, np.inf], NAME),
    ]
    return Result(blocks, NAME)


def test_plain_text_aligns_numbers_right_and_leaves_charts_out():
    table = Table("Choices", ["method", "SQNR"], [["minmax", 1 / 3], ["mse", "41 dB"], ["none", None]], highlight=1)
    assert str(Result([Text("one\ntwo"), Bars("chart", ["a"], [1], "x"), table])).splitlines() == [
        *("Title", "", "one", "two", "", "Choices"),
        "  method      SQNR",
        "  minmax  0.333333",
        "* mse        41 dB",
        "  none",
    ]


def test_a_narrow_terminal_gets_whole_lines_and_no_markup(monkeypatch, capsys):
    monkeypatch.setenv("COLUMNS", "20")
    result = Result([Table("", ["name"], [["long " * 40 + ":smile:" + NAME]])])
    print_document(result.document())
    assert capsys.readouterr().out == f"{result}\n"
    assert str(result).endswith("long " * 40 + ":smile:" + SHOWN)


def test_the_page_is_self_contained_and_names_stay_text(tmp_path):
    named_everywhere().save_html(tmp_path / "page.html")
    tags, texts = [], []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = texts.append
    parser.feed((tmp_path / "page.html").read_text())
    assert texts.count(SHOWN) == 8
    assert "b" not in dict(tags)
    assert [attributes["alt"] for tag, attributes in tags if tag == "img"] == [SHOWN] * 3
    assert [attributes["style"] for tag, attributes in tags if tag == "i"] == ["width: 70%", "width: 0%"]
    assert all(found[key].startswith("data:") for _, found in tags for key in ("src", "href") if key in found)


def test_plot_keeps_every_label_and_changes_no_setting():
    before = dict(dict.items(matplotlib.rcParams))
    figure = named_everywhere().plot()
    legends = [axes.get_legend() for axes in figure.axes if axes.get_legend()]
    assert [legend.get_texts()[0].get_text() for legend in legends] == [SHOWN.replace("$", r"\$")] * 2
    assert dict(dict.items(matplotlib.rcParams)) == before


@pytest.mark.parametrize(("place", "difference"), [((0, 0), 1), ((2000, 1024), -128), ((777, 333), -1)])
def test_one_mismatch_in_two_million_is_visible(place, difference):
    values = np.zeros((2001, 1025), np.int8)
    values[place] = difference
    figure = Result([HeatMap("map", values, Axis("x"), Axis("y"), "d", sparse=True)]).plot()
    assert figure.axes[0].images[0].get_array().compressed().tolist() == [difference]
    figure.axes[1].set_visible(False)
    pixels = matplotlib.image.imread(io.BytesIO(figure._repr_png_()))[..., :3]
    assert (np.ptp(pixels, axis=-1) > 0.3).sum() >= 25


def test_a_notebook_gets_a_fragment():
    fragment = Result([Text("fine", "good")])._repr_html_()
    assert '<p class="good">fine</p>' in fragment
    assert not re.search("<html|body", fragment)


def test_without_the_extra_the_error_says_what_to_install(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    result = Result([Text("a < b")])
    for show in (result.plot, lambda: result.save_html(tmp_path / "page.html")):
        with pytest.raises(UnsupportedError, match=r'pip install "\.\[plot\]"'):
            show()
    assert result._repr_html_() == "<pre>Title\n\na &lt; b</pre>"
    assert not list(tmp_path.iterdir())


def test_nothing_to_plot_and_nowhere_to_write(tmp_path):
    with pytest.raises(UnsupportedError, match="nothing to plot"):
        Result([]).plot()
    with pytest.raises(FormatError, match="cannot write"):
        Result([]).save_html(tmp_path / "missing" / "page.html")


@pytest.mark.parametrize("terminal", [False, True])
def test_progress_shows_only_on_a_terminal(monkeypatch, terminal):
    stream = io.StringIO()
    stream.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setenv("TERM", "xterm")
    with progress("[/red]") as update:
        update(1, 4)
    shown = stream.getvalue()
    assert ("[/red]" in shown and "25%" in shown) if terminal else not shown


def test_importing_loads_no_heavy_library():
    script = "import sys, qarith.report; print({'rich', 'matplotlib', 'jinja2', 'numba'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
