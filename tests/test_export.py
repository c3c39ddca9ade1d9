import ctypes
import subprocess

import numpy as np
import pytest
from experiments import DT, TARGET, controller, model, quick, record
from firmware import compile_c, controller_step, passes_self_test, steer
from random_diagrams import random_case

import nncontrol as nc


def in_python(made):
    return lambda r, y: (made.step(r, y).item(), int(made.status))


@pytest.mark.parametrize(("adapting", "tolerance"), [(False, 1e-9), (True, 1e-6)])
def test_c_matches_python_from_a_running_state(adapting, tolerance, tmp_path):
    made = controller()
    steer(in_python(made), 200)
    made.adapting = adapting
    assert passes_self_test(nc.export_c(made, tmp_path))
    step = controller_step(tmp_path)
    np.testing.assert_allclose(steer(step), steer(in_python(made)), atol=tolerance, rtol=0)
    u, status = step(0, np.nan)
    assert abs(u) <= 2
    assert nc.Status.BAD_MEASUREMENT in nc.Status(status)


def test_single_precision_controls_as_well_and_links_for_a_cortex_m4(tmp_path, capsys):
    export = nc.export_c(controller(), tmp_path, precision="single")
    assert passes_self_test(export)
    single, double = (
        steer(controller_step(tmp_path, real=ctypes.c_float)),
        steer(in_python(controller())),
    )
    assert abs(single - double)[:, 0].max() < 2e-3
    (tmp_path / "main.c").write_text(
        '#include "controller.h"\nstatic controller_state state; float r, y, u;\n'
        "int main(void) { controller_init(&state); return controller_step(&state, &r, &y, 0, 0, &u); }\n"
    )
    chip = [
        "-mcpu=cortex-m4",
        "-mthumb",
        "-mfloat-abi=hard",
        "-mfpu=fpv4-sp-d16",
        "-Wdouble-promotion",
    ]
    sources = [tmp_path / "main.c", export.files[1], "--specs=nano.specs", "--specs=nosys.specs"]
    compile_c(*chip, *sources, "-o", tmp_path / "m4.elf", compiler="arm-none-eabi-gcc")
    text, data, bss = map(
        int, subprocess.check_output(["arm-none-eabi-size", tmp_path / "m4.elf"]).split()[6:9]
    )
    with capsys.disabled():
        print(
            f"\nCortex-M4: {text + data} B flash, {data + bss} B RAM, {export.stack_bytes} B stack"
        )
    assert text + data < 64_000
    assert export.state_bytes <= data + bss < 8_000


@pytest.mark.parametrize(
    "design",
    [nc.PID(), nc.NarmaL2(), nc.InternalModel(), nc.NeuralIndirect()],
    ids=lambda x: type(x).__name__,
)
def test_the_other_designs(design, tmp_path):
    assert passes_self_test(
        nc.export_c(nc.design_controller(model(), TARGET, design=design), tmp_path)
    )


@pytest.mark.parametrize("seed", range(4))
def test_any_diagram(seed, tmp_path):
    assert passes_self_test(nc.export_c(random_case(seed)[0], tmp_path))


def test_a_static_block_and_a_self_test_that_can_fail(tmp_path):
    export = nc.export_c(nc.Static(np.tanh), tmp_path)
    assert passes_self_test(export)
    export.files[1].write_text(export.files[1].read_text().replace("tanh(", "sin("))
    assert not passes_self_test(export)


def test_two_controllers_with_hostile_names_link_into_one_program(tmp_path):
    one = record()
    names = {"inputs": ["*/ oops /* \\"], "outputs": ["°C\n#error ??/"]}
    found = quick(nc.Record(50 + 20 * one.u, 2e5 + 3e3 * one.y, DT, **names))
    first = nc.export_c(nc.design_controller(found, TARGET), tmp_path / "a" / "b", "level")
    second = nc.export_c(controller((-np.inf, 2)), tmp_path, "flow")
    compile_c(*first.files[1:], second.files[1], "-o", tmp_path / "both")
    assert subprocess.run([tmp_path / "both"], capture_output=True).returncode == 0
    assert passes_self_test(nc.export_c(found, tmp_path))


def test_what_cannot_be_exported_says_why(tmp_path):
    with pytest.raises(ValueError, match="no C identifier"):
        nc.export_c(controller(), tmp_path, "level-1")
    with pytest.raises(ValueError, match="calls a solver"):
        nc.export_c(nc.design_controller(model(), TARGET, design=nc.Predictive(3)), tmp_path)
    assert not list(tmp_path.iterdir())
