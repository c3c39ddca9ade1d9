"""Uses of each traced NumPy call. Each is an expression in vectors a, b and c of three numbers.

`m` is the matrix with those rows, `t` an array of shape (2, 3, 3), and `f` and `g` are a > 0 and
b > 0. K is a constant matrix, and W a matrix of signals that is far from singular.
"""

import copy

import numpy as np

from nncontrol.graph.signals import TRACED_CALLS

K = np.array([[2.0, 1, 0], [0.5, -3, 1], [4, 0, 1]])


def updated(a, b):
    def damp(force, speed):
        force -= 2 * speed

    force = 3 * a
    before, head, first = force.copy(), force[:2], force[0]
    damp(force, b)
    first += 1
    head *= 2
    return [*force, *head, first, *before]


def through_views(m):
    rows, flat, flipped, picked = m.T, m.ravel(), m.T.ravel(), m[[0, 2]]
    diagonal, (left, _) = np.diag(m), np.split(m, [1], axis=1)
    rows[0] = -rows[0]
    flat[4] = 7
    flipped[1], picked[0] = 8, 9
    left[2] = m[0, 1]
    m[1:] = m[:-1]
    np.asarray(m)[0, 2] = 5
    np.array(m)[0, 1] = 6
    copy.copy(m)[1, 1] = copy.deepcopy(m)[1, 2] = 4
    return [*m.ravel(), *flipped, *picked.ravel(), *diagonal]


def after_a_transposed_result(m):
    doubled = 2 * m.T
    doubled.ravel()[1] = 5
    doubled.T.ravel()[2] = 6
    return doubled


def filled(a, b):
    y = np.zeros_like(a, shape=(3, 3))
    y[0, 0], y[1:, 1], y[[2, 2], [2, 2]] = a[0], b[:2], a[1:]
    y[y > 1] = 1
    y.T[0] -= b
    counts, flags, level = np.ones_like(a, int), np.empty_like(a, bool), np.empty_like(a)
    counts[1:], flags[:] = np.clip(np.nan_to_num(a[1:]), -9, 9), b
    level.fill(a[0])
    counts += flags
    flags ^= a > 0
    flags += b < 1
    return [*y.ravel(), *counts, *flags, *level]


def into_out(a, b, m):
    y, z, w, r = np.ones_like(a), a.copy(), b.copy(), np.zeros_like(m)
    np.divide(a, b, out=y, where=b != 0)
    np.clip(z, -1, 1, z)
    np.max(m, 0, w)
    np.negative(a, r)
    np.add(a > 0, b > 0, out=r[0])
    np.take(b, [2, 1, 0], out=r[1])
    return [*y, *z, *w, *r.ravel()]


def onto_a_plain_array(a, b):
    total = np.ones(3)
    total += a
    total -= b
    return total


def packed(a, b, c):
    return np.array([[2 + np.cos(a[0]), 0.3], [np.sin(b[1]), 4]]), np.array([c[0], 1])


def methods_of(m, a):
    return [
        m.sum(0),
        m.max(1),
        m.T.dot(a),
        a.clip(0, 1),
        a.cumsum(),
        m.diagonal(),
        m.mean(0),
        m.mT[0],
    ]


UFUNCS = sorted(
    (call for call in TRACED_CALLS if isinstance(call, np.ufunc) and call.signature is None),
    key=lambda call: call.__name__,
)
BITWISE = (np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.invert)
# Each library computes these in its own way, to within a few units in the last place.
APPROXIMATED = ["sin", "cos", "tan", "exp", "log", "power", "cbrt", "hypot"]
SECOND_OPERANDS = ("b", "0.1", "-3.0", "2")


def _of_ufunc(call):
    name = f"np.{call.__name__}"
    if call in BITWISE:
        return [f"{name}({'f, g' if call.nin == 2 else 'f'})"]
    if call.nin == 1:
        return [f"{name}(a)"]
    return [*(f"{name}(a, {other})" for other in SECOND_OPERANDS), f"{name}(1.0, a)"]


def _is_approximated(call):
    return any(part in call.__name__ for part in APPROXIMATED) and "logical" not in call.__name__


def _lines(text):
    return [case.strip() for line in text.strip().splitlines() for case in line.split(";")]


# To the last bit, for any numbers: infinite, NaN, huge and tiny.
EXACT = [
    case for call in UFUNCS if not _is_approximated(call) for case in _of_ufunc(call)
] + _lines("""
    a % b; a // b; 1.0 // a; a % 0.1; a % -0.1; divmod(a[0], b[0]); -a; +a; abs(a); a != b; a[0] >= b
    f + g; f * g; ~f; f & g; f | g; f ^ g; f == g; f > g; 1 - f; f + True; f + 1; f / g; f * 2 - g; abs(f)
    (a[0] > 0) + (b[0] > 0); sum(f); sum([a[0] > 0, b[0] > 0]); np.sum([a[0] > 0, b[0] > 0])
    np.array([a[0] > 0, b[0] > 0]).sum(); ~np.array([a[0] > 0, True]); f.astype(float) + g
    np.add(f, g, dtype=int); np.subtract(f, g, dtype=float); f.sum(); f.mean(); f @ g; np.outer(f, g)
    np.diff(f); np.cumsum(f); np.maximum(f, g) + f; np.where(f, g, True) + g; np.hstack([f, g]) + True
    f.sum() // g.sum(); f.sum() % g.sum(); np.reciprocal(1 + f); f.sum() ** 2; a.astype(bool) + g
    f[0].item() + g[0].item(); m.tolist(); m.item(4); np.dot(m > 0, g); f.max() + g.min()
    np.round(a); np.round(a, 1); np.round(a, decimals=-1); np.around(a, 3); round(a[0], 2); a.round(1)
    np.fix(a); np.where(a, b, c); np.where(f, 1, m); np.select([f, g], [a, b], 7); np.select([f], [m])
    np.clip(a, b, c); np.clip(a, None, 1); np.clip(a, -1, None); np.clip(0.5, a, 1); a.clip(max=b)
    np.clip([a[0], 1], 0, [b[0], 2]); np.maximum([a[0], 1], 0.5); np.max([a[0], 1, b[1]])
    np.nan_to_num(a); np.nan_to_num(a, nan=1, posinf=2, neginf=-3); np.isclose(a, b)
    np.isclose(a, b, 0.5, 0.25, True); np.isnan(a + b); np.isnan(a * a); a * a >= 0; a[::-1] == a; a <= a
    np.max(m); np.amax(t, (0, 2)); np.min(m, 1, keepdims=True); np.amin(m, axis=-2, initial=0)
    np.max(m, 0, where=m < 1, initial=-5); np.ptp(m, 1); np.ptp(m, keepdims=True); np.max(a=a)
    np.any(m); np.any(m > 0, 0, keepdims=True); np.all(m, 1); np.all(m > 0, where=g); np.any(a[:0])
    np.count_nonzero(m); np.count_nonzero(m, axis=1, keepdims=True); np.prod(a[:0]); np.sum(a[:0])
    np.cumsum(m); np.cumsum(m, axis=0); np.cumsum(t, -1, float); np.cumprod(m, 1); np.cumsum(a[0])
    np.diff(a); np.diff(m, 2, 0); np.diff(m, prepend=1, append=b[:, None]); np.diff(a, 0); np.diff(a, 4)
    np.reshape(t, (3, -1), order="F"); m.reshape(1, 9); np.ravel(m.T, "K"); m.flatten("F")
    np.squeeze(m[:1], 0); np.expand_dims(m, (0, 2)); np.broadcast_to(a, (2, 3)); np.real(a); a.real
    np.transpose(t, (1, 0, 2)); t.transpose(2, 0, 1); np.swapaxes(t, 0, 2); np.moveaxis(t, 0, -1)
    np.diagonal(t, 1, 1, 2); np.take(m, [4, 0], 1, mode="wrap"); np.delete(m, 1, 0); np.roll(m, 1, 0)
    np.flip(t, 1); np.flipud(m); np.fliplr(m); np.tile(a, (2, 2)); np.repeat(m, [1, 0, 2], axis=1)
    np.split(m, 3, 1); np.array_split(a, 2)[0]; np.hsplit(m, [1])[1]; np.vsplit(m, 3)
    np.atleast_1d(a[0]); np.atleast_2d(a, b); np.diag(a); np.diag(a, -1); np.diag(m, k=1)
    np.diag([a[0], 2]); np.tril(m); np.triu(t, 1); m[::-1, [0, 2]]; m[K > 0]; t[..., None, 1]
    np.concatenate([m, K], 1); np.concatenate((m, a), axis=None); np.concatenate([a, [b[0], 1]])
    np.append(m, a[0]); np.append(m, [a], axis=0); np.stack([a, b], -1); np.hstack([a, 1, b[0]])
    np.hstack([m, m]); np.vstack([a, K]); np.column_stack([a, m]); np.insert(m, 1, a, axis=1)
    np.block([[m, a[:, None]], [np.zeros(3), b[0]]]); np.r_[a, 1, b[0]]; np.insert(a, 0, 5)
    np.array([[a[0], 1], [2, b[1]]], dtype=float); np.array(a, ndmin=2); np.asarray(a, float)
    np.asanyarray([a, b]); np.copy(m); np.full(2, a[0]); np.full_like(m, b); np.ones_like(f) + g
    np.shape(t); np.size(m, 0); np.ndim(a[0]); np.isscalar(a[0]); np.isscalar(a); len(t)
    updated(a, b)[-3:]; through_views(m); after_a_transposed_result(m); filled(a, b)
    into_out(a, b, m); onto_a_plain_array(a, b)
""")
# To rounding, for any numbers.
CLOSE = [case for call in UFUNCS if _is_approximated(call) for case in _of_ufunc(call)] + _lines("""
    np.sinc(np.clip(a, -0.9, 0.9)); a**3; a**-2; abs(a) ** 0.5; a**0; a**1.5; a ** np.array([0, 1, 2]); 2**a
    np.interp(a, [-1, 0, 0, 2], [3, 1, 2, 5]); np.interp(m, [0, 0, 1, 1], [1, 2, 3, 4], 7, right=8)
    np.interp(a, [-2.5, -2, 2, 3], [1e20, 1, 2, 3]); np.interp(a, [1, 1], [2, 3])
""")
# To rounding, for numbers of ordinary size, where the order of a sum does not matter much.
ORDINARY = _lines("""
    np.sum(t); np.sum(t, (0, -1), float, None, True); np.sum(m, 0, where=m > 0, initial=2); np.sum(K, where=f)
    np.prod(m, 1); np.prod(a, initial=2, where=g); np.mean(t, 1, keepdims=True); np.mean(m, where=K > 0)
    np.var(m, 0, ddof=1); np.var(t, where=K > 0); np.std(m, 1, keepdims=True); np.std(a); np.sinc(a)
    np.linalg.norm(a); np.linalg.norm(t); np.linalg.norm(m, "fro"); np.linalg.norm(m, 2, 1, True)
    np.linalg.norm(a, 1); np.linalg.norm(a, np.inf); np.linalg.norm(a, -np.inf); np.linalg.norm(a, 0)
    np.linalg.norm(a, 3); np.linalg.norm(m, 1); np.linalg.norm(m, -1); np.linalg.norm(t, np.inf, (2, 0))
    np.linalg.norm([a[0], 1]); np.polyval([1, -2, 3], m); np.polyval(a, b[0]); np.polyval(a, [1, 2])
    np.poly1d([1, 2, 3])(a); np.interp(a, [10, -1, 0.5], b, period=4); np.interp(a, [1], [b[0]], 5, 6)
    np.interp(a, np.cumsum(abs(b)) - 2, c); np.interp(0.5, [0, 1], [a[0], 2], left=b[0])
    a @ b; m @ a; a @ m; K @ m; t @ m; a @ t; t @ t; np.matmul(t[:, None], t); np.dot(t, t); np.dot(m, t)
    np.dot(a, t); np.dot(t, a); np.dot(a[0], m); np.vdot(m, m.T); np.inner(t, m); np.inner(a, 2)
    np.outer(m, a); np.tensordot(t, m); np.tensordot(t, t, ([0, 2], [0, 1])); np.tensordot(a, b, 0)
    np.kron(m, K[:2]); np.kron(a, m); np.cross(a, b); np.cross([0, 0, a[0]], m); np.cross(m, K, axis=0)
    np.cross(t, m, 1, 0, 0); np.trace(m); np.trace(t, 1, 1, 2); methods_of(m, a); updated(a, b)
    np.linalg.solve(W, a); np.linalg.solve(K, m); np.linalg.solve(np.stack([W, W.T]), a)
    np.linalg.solve(W[::-1], t); np.linalg.inv(W[::-1]); np.linalg.inv(np.stack([W, K]))
    np.linalg.solve(*packed(a, b, c)); np.linalg.inv(packed(a, b, c)[0]); np.tanh(packed(a, b, c)[0])
    np.linalg.det(packed(a, b, c)[0]); np.linalg.det(t); np.linalg.det(m[:1, :1])
    np.linalg.det(np.block([[m, W], [K, m.T]]) / 5); np.linalg.det(np.kron(m[:2, :2], K) / 5)
    np.linalg.matrix_power(t, 3); np.linalg.matrix_power(W, -2); np.linalg.matrix_power(m, 0)
""")


def function_of(case):
    """The case as a function of nine numbers."""
    names = {
        "m": "x.reshape(3, 3).copy()",
        "t": "np.stack([x.reshape(3, 3), x[::-1].reshape(3, 3)])",
        "W": "np.sin(x.reshape(3, 3)) + 4 * np.eye(3)",
        "f": "x[:3] > 0",
        "g": "x[3:6] > 0",
    } | {"a": "x[:3]", "b": "x[3:6]", "c": "x[6:]"}
    used = [name for name in compile(case, case, "eval").co_names if name in names]
    values = "".join(f"{names[name]}, " for name in used)
    return eval(f"lambda x: (lambda {', '.join(used)}: {case})({values})")
