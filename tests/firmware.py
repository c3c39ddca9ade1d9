"""Builds exported C, and calls it."""

import ctypes
import shutil
import subprocess

import numpy as np
import pytest

STRICT = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-O1"]


def compile_c(*arguments, compiler="cc"):
    if not shutil.which(compiler):
        pytest.skip(f"{compiler} is not installed")
    built = subprocess.run(
        [compiler, *STRICT, *map(str, arguments), "-lm"], capture_output=True, text=True
    )
    assert built.returncode == 0, built.stderr[:2000]


def passes_self_test(export):
    compile_c(*export.files[1:], "-o", program := export.files[0].with_suffix(""))
    return subprocess.run([program], capture_output=True).returncode == 0


def controller_step(folder, name="controller", real=ctypes.c_double):
    """The compiled step of a SISO controller, as a function from r and y to u and the status."""
    compile_c(folder / f"{name}.c", "-shared", "-fPIC", "-o", folder / f"{name}.so")
    library, state, u = ctypes.CDLL(str(folder / f"{name}.so")), np.zeros(100_000).ctypes, real()
    getattr(library, f"{name}_init")(state)

    def step(r, y):
        status = getattr(library, f"{name}_step")(
            state, ctypes.byref(real(r)), ctypes.byref(real(y)), None, None, ctypes.byref(u)
        )
        return u.value, status

    return step


def steer(step, samples=1000):
    """Rows of y, u, status and r, on the shared plant while its gain falls."""
    y, rows, noise = 0.0, [], 0.005 * np.random.default_rng(0).normal(size=samples)
    for k in range(samples):
        u, status = step(r := (0, 0.8, -0.6, 0.3)[k // 50 % 4], y + noise[k])
        rows.append((y, u, status, r))
        y = 0.8 * y + 0.4 * np.tanh((1 if k < samples / 2 else 0.7) * u)
    return np.array(rows)
