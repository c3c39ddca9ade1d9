"""LLVM text in, a callable function out."""

import ctypes
import os
import weakref
from functools import cache
from threading import Lock
from typing import Any

from llvmlite import binding as llvm

_compiling = Lock()


@cache
def _processor() -> tuple[str, str]:
    """The name and features of the CPU to compile for. NNCONTROL_CPU names another one."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    features = llvm.get_host_cpu_features()
    if name := os.environ.get("NNCONTROL_CPU"):
        # An instruction that this one lacks would end the process, and so would a 32-bit target.
        kept = {key: has for key, has in features.items() if not has or key == "64bit"}
        return name, llvm.FeatureMap(kept).flatten()
    return llvm.get_host_cpu_name(), features.flatten()


def vector_width() -> int:
    """How many float64 fit in one of the processor's vector registers."""
    features = _processor()[1].split(",")
    return 8 if "+avx512f" in features else 4 if "+avx" in features else 2


def _release(engine: Any, context: Any) -> None:
    engine.close()
    context.close()


class MachineCode:
    """The function `@run` of a module, taking integers and addresses. It frees its code with itself."""

    compiled = 0

    def __init__(self, text: str, arguments: int) -> None:
        with _compiling:
            name, features = _processor()
            # An engine owns its target machine, and constants live as long as their context.
            machine = llvm.Target.from_default_triple().create_target_machine(name, features, opt=1)
            self._context = llvm.create_context()
            module = llvm.parse_assembly(text, self._context)
            module.triple, module.data_layout = machine.triple, str(machine.target_data)
            self._engine = llvm.create_mcjit_compiler(module, machine)
            self._engine.finalize_object()
            MachineCode.compiled += 1
        # The engine has to go before the context that its module lives in.
        weakref.finalize(self, _release, self._engine, self._context).atexit = False
        signature = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * arguments)
        self.run: Any = signature(self._engine.get_function_address("run"))
