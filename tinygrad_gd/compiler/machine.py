"""LLVM IR to machine code for this CPU, through llvmlite. Equal text is compiled once.

`TINYGRAD_GD_CPU` names another CPU that this one can stand in for, such as `haswell` for AVX2, and
`TINYGRAD_GD_LIBMVEC=0` turns off glibc's vector maths.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import sys
import threading
import weakref
from collections.abc import Iterable
from typing import Any

from ..errors import UnsupportedError
from .builder import Builder

KEPT = 256  # modules stay cached for this many further compiles, and for as long as a kernel uses them
_lock = threading.RLock()
if hasattr(os, "register_at_fork"):  # a child must not inherit LLVM in the middle of a compile
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


class Machine:
    """What the CPU and its maths libraries offer."""

    def __init__(self, cpu: str | None, use_libmvec: bool) -> None:
        import llvmlite.binding as llvm

        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        self.llvm, self.cpu = llvm, cpu or llvm.get_host_cpu_name()
        self.features = "" if cpu else llvm.get_host_cpu_features().flatten()
        has = self.features.split(",") if not cpu else _NAMED_CPUS.get(cpu, [])
        self.vector_bytes = 64 if "+avx512f" in has else 32 if "+avx2" in has else 16
        self.libm = ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None)
        self.libmvec = None
        if use_libmvec and llvm.get_process_triple().startswith("x86_64"):
            with contextlib.suppress(OSError):
                self.libmvec = ctypes.CDLL("libmvec.so.1")

    def vector_routine(self, name: str, arity: int, itemsize: int, lanes: int) -> str | None:
        """The symbol of a vector function, spelled as the x86 vector ABI has it."""
        level = {16: "b", 32: "d", 64: "e"}.get(itemsize * lanes)
        symbol = f"_ZGV{level}N{lanes}{'v' * arity}_{name}"
        return symbol if itemsize * lanes <= self.vector_bytes and hasattr(self.libmvec, symbol) else None

    def builder(self) -> Builder:
        return Builder(self.vector_routine)

    def link(self, code: Builder, functions: Iterable[str]) -> Module:
        with _lock:
            for symbol in code.symbols:  # an unresolved symbol would be a segmentation fault
                function = getattr(self.libmvec if symbol.startswith("_ZGV") else self.libm, symbol, None)
                if function is None:
                    raise UnsupportedError(
                        f"The C maths library has no {symbol}. Run this without compiling."
                    )
                self.llvm.add_symbol(symbol, ctypes.cast(function, ctypes.c_void_p).value)
            return _compiled(self, "\n".join([*functions, *code.declarations.values()]))


_NAMED_CPUS = {"haswell": ["+avx2"], "x86-64-v3": ["+avx2"], "x86-64-v4": ["+avx512f"]}


class Module:
    """Machine code. It has a context and an engine of its own, so that it can be freed."""

    compiled = 0  # how many there have been

    def __init__(self, machine: Machine, text: str) -> None:
        llvm = machine.llvm
        self.text, self.context = text, llvm.create_context()
        module = llvm.parse_assembly(text, self.context)
        module.triple = llvm.get_process_triple()
        module.verify()
        target = llvm.Target.from_triple(module.triple)
        self.engine = llvm.create_mcjit_compiler(
            module, target.create_target_machine(cpu=machine.cpu, features=machine.features, opt=1, jit=True)
        )
        self.engine.finalize_object()
        weakref.finalize(self, _free, self.engine, self.context).atexit = False
        Module.compiled += 1

    def function(self, name: str, arity: int) -> Any:
        """A function of whole numbers and addresses. Python's other threads run during a call."""
        signature = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_void_p] * arity)
        return signature(self.engine.get_function_address(name))


def _free(engine: Any, context: Any) -> None:
    engine.close()  # in this order, which the garbage collector would not keep to
    context.close()


_compiled = functools.lru_cache(KEPT)(Module)
_machine = functools.cache(Machine)


def machine() -> Machine:
    with _lock:
        return _machine(os.environ.get("TINYGRAD_GD_CPU"), os.environ.get("TINYGRAD_GD_LIBMVEC") != "0")
