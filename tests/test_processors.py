"""No processor, and no name given for one, ends the process."""

import os
import platform
import subprocess
import sys
from pathlib import Path

import pytest


def run(*arguments, **variables):
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        env=os.environ | variables,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr[-1000:]
    return done.stdout


@pytest.mark.parametrize("seeds", [(), (77, 80)], ids=["designs", "random diagrams"])
def test_it_compiles_for_avx512_avx2_sse2_and_arm64(seeds):
    report = run(Path(__file__).with_name("other_processors.py"), *seeds)
    assert int(report.split()[0]) >= 12


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="names x86 processors")
@pytest.mark.parametrize("name", ["no-such-processor", "i386", "bdver2"])
def test_a_processor_that_is_unknown_or_has_other_instructions(name):
    script = "import nncontrol as nc; print(nc.Static(lambda u: u * u + u)([2, 3]).tolist())"
    assert run("-c", script, NNCONTROL_CPU=name).strip() == "[6.0, 12.0]"
