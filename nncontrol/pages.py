"""The pieces that a result is shown in: as text, in a notebook, and on a self-contained HTML page.

A piece is a paragraph (a string), or a `Table`, `Notice`, `Printed` or `Plot`. All text is escaped.
"""

import base64
import io
from collections.abc import Callable, Iterable, Mapping, Sequence, Sized
from html import escape
from typing import Any, NamedTuple

from nncontrol import display

PAGE_STYLE = (
    "body{font:16px system-ui,sans-serif;max-width:62rem;margin:2rem auto;padding:0 1rem;color:#222}"
    "table{border-collapse:collapse;margin:1rem 0;font-variant-numeric:tabular-nums}"
    "th,td{padding:.25rem .8rem;border-bottom:1px solid #ddd}"
    "pre{background:#f4f5f7;padding:1rem;white-space:pre-wrap;font-size:13px}"
)
# A notebook has no style sheet of ours, and may be dark: these are inline, and the tints translucent.
CELL_STYLE = "text-align:left;white-space:pre-wrap"
NOTICE_STYLE = "padding:.6em 1em;border-left:.3em solid {0};background:{0}22"
GOOD, DOUBTFUL, BAD = "#2e9e44", "#e09400", "#d62728"
# The axes of more pairs of channels would be too small to read.
MOST_PAIRS = 16


class Table(NamedTuple):
    """The first row is the head."""

    rows: Sequence[Sequence[Any]]

    def __str__(self) -> str:
        return display.table(self.rows, "  ")

    def html(self) -> str:
        def row(cells: Sequence[Any], tag: str) -> str:
            texts = (escape(display.cell(x)) for x in cells)
            return "<tr>" + "".join(f'<{tag} style="{CELL_STYLE}">{x}</{tag}>' for x in texts)

        body = "".join(row(cells, "td") for cells in self.rows[1:])
        return f"<table><thead>{row(self.rows[0], 'th')}</thead><tbody>{body}</tbody></table>"


class Notice(NamedTuple):
    """A verdict or a warning."""

    text: str
    colour: str = DOUBTFUL

    def __str__(self) -> str:
        return self.text

    def html(self) -> str:
        return f'<p style="{NOTICE_STYLE.format(self.colour)}">{escape(self.text.strip())}</p>'


class Printed(NamedTuple):
    """Text that keeps its columns."""

    text: str

    def __str__(self) -> str:
        return self.text

    def html(self) -> str:
        return f"<pre>{escape(self.text)}</pre>"


class Plot(NamedTuple):
    """`draw` returns a matplotlib figure, which lives only until it is a picture."""

    draw: Callable[[], Any]
    description: str

    def __str__(self) -> str:
        return self.description

    def html(self) -> str:
        import matplotlib.pyplot as plt

        # An interactive backend would show the figure as well.
        with plt.ioff():
            encoded = base64.b64encode(rendered(self.draw(), "png", 100)).decode()
        return (
            f'<p><img style="max-width:100%" alt="{escape(self.description)}" '
            f'src="data:image/png;base64,{encoded}"></p>'
        )


Piece = str | Table | Notice | Printed | Plot


def plot_of_pairs(inputs: Sized, outputs: Sized, draw: Callable[[], Any], what: str) -> Piece:
    """A plot with axes for each input and output, or the reason why there is none."""
    if (pairs := len(inputs) * len(outputs)) <= MOST_PAIRS:
        return Plot(draw, what)
    return f"{what}: not drawn, since {pairs} pairs of channels are more than {MOST_PAIRS}."


def as_text(pieces: Iterable[Piece]) -> str:
    return "\n".join(map(str, pieces))


def as_html(pieces: Iterable[Piece]) -> str:
    parts = (f"<p>{escape(x.strip())}</p>" if isinstance(x, str) else x.html() for x in pieces)
    # These classes keep a notebook from reading a name between dollar signs as a formula.
    return '<div class="tex2jax_ignore mathjax_ignore">' + "\n".join(parts) + "</div>"


def page(title: str, opening: Sequence[Piece], sections: Mapping[str, Sequence[Piece]]) -> bytes:
    """A whole HTML file, without the sections that are empty."""
    parts = [
        f"<!doctype html><html lang=en><meta charset=utf-8><title>{escape(title)}</title>",
        f"<style>{PAGE_STYLE}</style><h1>{escape(title)}</h1>",
        as_html(opening),
        *(f"<h2>{escape(name)}</h2>{as_html(x)}" for name, x in sections.items() if x),
    ]
    return "\n".join([*parts, "</html>"]).encode(errors="replace")


def rendered(figure: Any, kind: str, dpi: int) -> bytes:
    """The figure as a file of this kind. It is closed."""
    import matplotlib.pyplot as plt

    try:
        figure.savefig(picture := io.BytesIO(), format=kind, dpi=dpi)
    finally:
        plt.close(figure)
    return picture.getvalue()
