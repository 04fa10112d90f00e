"""Matplotlib figures as inline SVG that takes its colours and its font from the page."""

import io
import re
import warnings
from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec
from xml.etree import ElementTree

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# Stand-ins, each replaced by the CSS variable of its name, so that one drawing serves both colour schemes.
INK, MUTED, LINE, ACCENT, GOOD, BAD, FAINT = (f"#01010{digit}" for digit in range(1, 8))
_VARIABLES = {
    INK: "ink",
    MUTED: "muted",
    LINE: "line",
    ACCENT: "accent",
    GOOD: "good",
    BAD: "bad",
    FAINT: "faint",
}
_STAND_IN = re.compile("|".join(_VARIABLES))
_REFERENCE = re.compile(r'(?:url\(#|href="#)(\w+)')

WIDTH = 340
"""Figures are laid out in points. This is near a phone's width, so text stays legible there."""
FONT_SIZE = 10

_STYLE = {
    "svg.fonttype": "none",
    "text.parse_math": False,
    "font.size": FONT_SIZE,
    "text.color": INK,
    "axes.labelcolor": MUTED,
    "axes.edgecolor": LINE,
    "axes.facecolor": "none",
    "figure.facecolor": "none",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": LINE,
    "grid.linewidth": 0.5,
    "xtick.color": LINE,
    "ytick.color": LINE,
    "xtick.labelcolor": MUTED,
    "ytick.labelcolor": MUTED,
    "legend.frameon": False,
}

Arguments = ParamSpec("Arguments")


def canvas(
    height: float,
    left: float = 48,
    bottom: float = 36,
    right: float = 12,
    top: float = 10,
    width: float = WIDTH,
) -> Axes:
    """Axes with fixed margins. Matplotlib's own layout would draw every figure twice."""
    figure = Figure(figsize=(width / 72, height / 72))
    across, down = width - left - right, height - bottom - top
    return figure.add_axes((left / width, bottom / height, across / width, down / height))


def drawing(draw: Callable[Arguments, Axes]) -> Callable[Arguments, str]:
    """Turn a function that draws on a `canvas` into one that returns SVG."""

    @wraps(draw)
    def render(*args: Arguments.args, **keywords: Arguments.kwargs) -> str:
        output = io.StringIO()
        style: list[Any] = ["default", _STYLE | {"svg.hashsalt": draw.__name__}]
        with matplotlib.style.context(style), warnings.catch_warnings():
            # The browser sets the text, in a font that has these glyphs.
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
            draw(*args, **keywords).figure.canvas.print_figure(output, format="svg")
        return _inline(output.getvalue())

    return render


def _inline(document: str) -> str:
    """Editing the tree, not the text, leaves alone a label that looks like a colour or a tag."""
    root, referenced = ElementTree.fromstring(document), set(_REFERENCE.findall(document))
    for element in list(root.iter()):
        element.tag = _local(element.tag)
        element[:] = [child for child in element if _local(child.tag) not in ("metadata", "style")]
        element.attrib = {_local(name): value for name, value in element.items()}
        element.tail, element.text = None, element.text if element.tag == "text" else None
        if element.get("id") not in referenced:
            element.attrib.pop("id", None)
        if style := element.get("style"):
            style = re.sub(r"font-family:[^;]*;? ?", "", style)
            element.set("style", _STAND_IN.sub(lambda found: f"var(--{_VARIABLES[found[0]]})", style))
    root.attrib = {"viewBox": root.attrib["viewBox"]}
    return ElementTree.tostring(root, "unicode")


def _local(name: str) -> str:
    """HTML needs no namespaces."""
    return name.rpartition("}")[2]
