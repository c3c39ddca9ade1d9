"""Matrix products, tiled so that their running sums stay in registers."""

from collections.abc import Callable, Iterator

import numpy as np

from nncontrol.backends.native.builder import Builder, Vector, View, literal

# Eight independent sums keep two fused multiply-add units busy.
SUMS = 8
UNROLLED_INSTRUCTIONS = 64
Terms = Iterator[tuple[int, Vector, Vector]]


def is_small(shape_a: tuple[int, ...], columns: int, code: Builder) -> bool:
    """Whether the product is written out in full, without loops."""
    stack, rows, inner = shape_a
    longest = max(rows, inner, columns)
    instructions = stack * rows * inner * columns // longest * -(-longest // code.width)
    return code.unrolled or instructions <= UNROLLED_INSTRUCTIONS


def multiply(code: Builder, a: View, b: View, target: View, add: bool) -> None:
    """target = a @ b, or target += a @ b, for stacks of matrices."""
    (_, rows, inner), columns = a.index.shape, b.index.shape[2]
    unroll = is_small(a.index.shape, columns, code)
    if not unroll:
        a, b = code.regular(a), code.regular(b)
    wide = b.stride(2) == 1 and columns >= min(inner, code.width)
    by_dots = not wide and inner >= code.width and a.stride(2) == b.stride(1) == 1
    if columns == 1 < rows and (target.pointer is None or target.stride(1) == 1):
        a, b, target = b.transposed(), a.transposed(), target.transposed()
    if not (unroll or by_dots or b.index.shape[2] == 1 or b.stride(2) == 1):
        b = code.packed(b)
    multiply_matrices = _by_dot_products if by_dots else _by_scaled_rows
    for stacked in code.tiles(1, (a, 0), (b, 0), (target, 0), unroll=unroll):
        left, right, result = (view.at(0) for view in stacked)
        multiply_matrices(code, left, right, result, add, unroll)


def _by_scaled_rows(code: Builder, a: View, b: View, target: View, add: bool, unroll: bool) -> None:
    """Each row of the result is a sum of rows of b: vectors run along the columns."""
    width = code.width
    tall = min(len(a.index), 4)
    across = min(SUMS // tall, -(-b.index.shape[1] // width))

    def terms(left: View, right: View) -> Terms:
        for k in range(len(right.index)):
            row = [code.get(x) for (x,) in code.tiles(width, (right.at(k), 0), unroll=True)]
            for i in range(len(left.index)):
                factor = code.get(left.at(i, [k] * row[0].width))
                for j, piece in enumerate(row):
                    fits = piece.width == factor.width
                    scale = factor if fits else code.shuffle(factor, "poison", range(piece.width))
                    yield i * len(row) + j, scale, piece

    for left, band in code.tiles(tall, (a, 0), (target, 0), unroll=unroll):
        for right, tile in code.tiles(across * width, (b, 1), (band, 1), unroll=unroll):
            places = [
                place
                for i in range(len(tile.index))
                for (place,) in code.tiles(width, (tile.at(i), 0), unroll=True)
            ]
            widths = [len(place.index) for place in places]
            sums = _sum_terms(code, left, right, terms, widths, 1, unroll)
            for place, total in zip(places, sums, strict=True):
                code.put(place, total, add)


def _by_dot_products(
    code: Builder, a: View, b: View, target: View, add: bool, unroll: bool
) -> None:
    """Each element of the result is a dot product: vectors run along the inner axis."""
    width = code.width

    def terms(left: View, right: View) -> Terms:
        for row, columns in code.tiles(width, (left.at(0), 0), (right, 0), unroll=True):
            factor = code.get(row)
            for j in range(columns.index.shape[1]):
                yield j, factor, code.get(columns.at(slice(None), j))

    for left, band in code.tiles(1, (a, 0), (target, 0), unroll=unroll):
        for right, tile in code.tiles(SUMS, (b, 1), (band, 1), unroll=unroll):
            sums = _sum_terms(code, left, right, terms, [width] * tile.index.size, width, unroll)
            for start in range(0, len(sums), width):
                totals = _add_lanes(code, sums[start : start + width])
                code.put(tile.at(0, slice(start, start + width)), totals, add)


def _sum_terms(
    code: Builder,
    left: View,
    right: View,
    terms: Callable[[View, View], Terms],
    widths: list[int],
    step: int,
    unroll: bool,
) -> list[Vector]:
    """Sum products along the inner axis, of which each term uses `step`, into `len(widths)` sums."""
    count, steps = len(widths), -(-len(right.index) // step)
    # A lone sum would wait on itself at every term, so it is split into several and joined after.
    copies = max(1, min(SUMS // count, steps // 2, 4))
    sums = [literal([0.0] * width) for width in widths] * copies
    turns = [0] * count
    unroll = unroll or count * steps <= 2 * UNROLLED_INSTRUCTIONS
    for parts in code.tiles(4 * step, (left, 1), (right, 0), unroll=unroll, carried=sums):
        for which, x, y in terms(*parts):
            slot = which + count * (turns[which] % copies)
            turns[which] += 1
            term, total = code.arithmetic("fmul", x, y), sums[slot]
            if term.width < total.width:
                padding = [i if i < term.width else term.lanes for i in range(total.width)]
                term = code.shuffle(term, "zeroinitializer", padding)
            empty = total.name == "zeroinitializer"
            sums[slot] = term if empty else code.arithmetic("fadd", term, total)
    return [_add_in_pairs(code, sums[which::count]) for which in range(count)]


def _add_in_pairs(code: Builder, vectors: list[Vector]) -> Vector:
    while len(vectors) > 1:
        vectors = [*vectors[2:], code.arithmetic("fadd", *vectors[:2])]
    return vectors[0]


def _add_lanes(code: Builder, vectors: list[Vector]) -> Vector:
    """The sum of each vector's lanes, side by side. Vectors share instructions as they shrink."""
    lanes = np.array([code.lanes(vector) for vector in vectors])
    group = 2
    while lanes.shape[1] > 1:
        halved = []
        for rows in np.split(lanes, range(group, len(lanes), group)):
            even, odd = (code.get(View(None, rows[:, side::2].T.ravel())) for side in (0, 1))
            halved.append(code.lanes(code.arithmetic("fadd", even, odd)).reshape(-1, len(rows)).T)
        lanes, group = np.concatenate(halved), 2 * group
    return code.get(View(None, lanes[:, 0]))
