"""One self-contained HTML page of texts and figures."""

import base64
import html
import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from nncontrol.interchange.writing import write_atomically

STYLE = (
    "body{font:16px system-ui,sans-serif;max-width:62rem;margin:2rem auto;padding:0 1rem;color:#222}"
    "pre{background:#f4f5f7;padding:1rem;white-space:pre-wrap;font-size:13px}img{max-width:100%}"
)


def write_report(path: Path, title: str, sections: Mapping[str, Sequence[Any]]) -> None:
    """Each section holds strings and matplotlib figures."""
    parts = [
        f"<!doctype html><html lang=en><meta charset=utf-8><title>{html.escape(title)}</title>"
    ]
    parts.append(f"<style>{STYLE}</style><h1>{html.escape(title)}</h1>")
    for heading, items in sections.items():
        parts.append(f"<h2>{html.escape(heading)}</h2>")
        parts += [
            f"<pre>{html.escape(x)}</pre>" if isinstance(x, str) else _image(x, heading)
            for x in items
        ]
    write_atomically(path, "\n".join([*parts, "</html>"]).encode(errors="replace"))


def rendered(figure: Any, kind: str, dpi: int) -> bytes:
    """The figure as a file of this kind. It is closed."""
    import matplotlib.pyplot as plt

    figure.savefig(picture := io.BytesIO(), format=kind, dpi=dpi)
    plt.close(figure)
    return picture.getvalue()


def _image(figure: Any, description: str) -> str:
    encoded = base64.b64encode(rendered(figure, "png", 110)).decode()
    return f'<img alt="{html.escape(description)}" src="data:image/png;base64,{encoded}">'
