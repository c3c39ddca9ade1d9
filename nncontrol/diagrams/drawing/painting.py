"""A picture of a diagram, or of its dual, in matplotlib."""

from typing import Any

import numpy as np

from nncontrol import display
from nncontrol.arrays import Array
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.drawing.arrangement import arranged
from nncontrol.diagrams.drawing.picture import SUM_RADIUS, Box, Diagonal, Label, Slash, Stroke
from nncontrol.diagrams.drawing.scene import scene_of

# Points in a step of the lattice, and in the type of each role.
STEP, SIZES = 12.0, {"block": 10.0, "signal": 9.0, "note": 7.0}
INK, DUAL_INK, TRAINED, FIXED, ADAPTATION = "0.15", "C3", "#cfe3f5", "0.94", "#1f5fa0"
# In steps: an arrowhead's length and half-width, and the blank border, with the title above it.
HEAD, BARB, BORDER, TITLE = 0.55, 0.2, 1.0, 1.6
# In steps: the radius of a branch point, and of one that the dual makes a sum.
DOT, SMALL_SUM = 0.17, 0.42


def draw(diagram: Diagram, dual: bool, depth: int) -> Any:
    """In the dual, arrows are reversed, blocks transposed, and sums and branch points swapped."""
    picture = arranged(scene_of(diagram, depth, dual), _width)
    title = "dual of " * dual + diagram.name
    low, high = picture.corners
    border = np.array([max(BORDER, (_width(title, "block") - (high - low)[0]) / 2), BORDER])
    low, high = low - border, high + border + [0, TITLE]
    figure, (axes,) = display.figure(figsize=(high - low) * STEP / 72, layout="none")
    axes.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), position=(0, 0, 1, 1), aspect="equal")
    axes.axis("off")
    painter = _Painter(axes, dual)
    painter.text([(low[0] + high[0]) / 2, high[1] - BORDER], title, "block")
    for mark in picture.marks:
        match mark:
            case Box():
                painter.box(mark)
            case Stroke():
                painter.stroke(mark)
            case Label():
                painter.text(mark.points.mean(axis=0), mark.text, mark.role)
            case Diagonal():
                painter.arrow(mark.points, ADAPTATION, 1.4, zorder=1)
            case Slash():
                painter.line(mark.points + np.array([[-0.2, -0.33], [0.2, 0.33]]), painter.ink)
    return figure


def _width(text: str, role: str) -> float:
    from matplotlib.font_manager import FontProperties
    from matplotlib.textpath import text_to_path

    font = FontProperties(size=SIZES[role])
    return float(text_to_path.get_text_width_height_descent(text, font, False)[0]) / STEP


class _Painter:
    def __init__(self, axes: Any, dual: bool) -> None:
        from matplotlib import patches

        self.axes, self.dual, self.patches = axes, dual, patches
        self.ink = DUAL_INK if dual else INK

    def text(self, at: Any, text: str, role: str) -> None:
        place = {"ha": "center", "va": "center_baseline", "zorder": 5}
        self.axes.text(*at, text, size=SIZES[role], color=INK, parse_math=False, **place)

    def line(self, points: Array, colour: str, width: float = 0.9, zorder: float = 2) -> None:
        style = {"solid_capstyle": "butt", "solid_joinstyle": "miter", "zorder": zorder}
        self.axes.plot(*points.T, color=colour, linewidth=width, **style)

    def arrow(self, points: Array, colour: str, width: float, zorder: float = 2) -> None:
        along = _heading(points[-2], points[-1])
        base, barb = points[-1] - HEAD * along, BARB * np.sqrt(width) * along[::-1] * [1, -1]
        self.line(np.vstack([points[:-1], base]), colour, width, zorder)
        corners = [points[-1], base + barb, base - barb]
        self.axes.add_patch(self.patches.Polygon(corners, fc=colour, ec="none", zorder=zorder))

    def circle(self, centre: Any, radius: float, fill: str, edge: str) -> None:
        self.axes.add_patch(self.patches.Circle(centre, radius, fc=fill, ec=edge, lw=0.9, zorder=3))

    def box(self, box: Box) -> None:
        node, low, high = box.node, box.points.min(axis=0), box.points.max(axis=0)
        centre = (low + high) / 2

        def rectangle(inset: float, **style: Any) -> None:
            self.axes.add_patch(
                self.patches.Rectangle(low + inset, *(high - low - 2 * inset), **style)
            )

        if node.kind == "sum" and self.dual:
            self.circle(centre, DOT, self.ink, self.ink)
        elif node.kind == "sum":
            self.circle(centre, SUM_RADIUS, "white", INK)
            self.text(centre, "\N{GREEK CAPITAL LETTER SIGMA}", "signal")
        elif node.inside:
            rectangle(0, fc="none", ec="0.45", lw=0.8, linestyle=(0, (4, 2)), zorder=1)
        else:
            rectangle(0, fc=TRAINED if node.trainable else FIXED, ec=INK, lw=1.0, zorder=3)
            if node.kind == "subsystem":
                rectangle(0.2, fc="none", ec=INK, lw=0.5, zorder=3)

    def stroke(self, stroke: Stroke) -> None:
        order = -1 if self.dual else 1
        points, (_, stop) = stroke.points[::order].copy(), stroke.ends[::order]
        if stroke.ends[1] == "branch":
            self._branch_point(stroke.points[-1])
        # What a wire stops short of, by its radius. It runs on, with no head, into anything else.
        radii = {"block": 0.0, "terminal": 0.0} | (
            {"branch": SMALL_SUM} if self.dual else {"sum": SUM_RADIUS}
        )
        width = 1.5 if stroke.is_vector else 0.9
        if stop in radii:
            points[-1] -= radii[stop] * _heading(points[-2], points[-1])
            self.arrow(points, self.ink, width)
        else:
            self.line(points, self.ink, width)

    def _branch_point(self, centre: Array) -> None:
        if not self.dual:
            self.circle(centre, DOT, INK, INK)
            return
        self.circle(centre, SMALL_SUM, "white", self.ink)
        for arm in 0.6 * SMALL_SUM * np.eye(2):
            self.line(centre + np.array([-arm, arm]), self.ink, zorder=4)


def _heading(start: Array, stop: Array) -> Array:
    return np.asarray((stop - start) / np.linalg.norm(stop - start))
