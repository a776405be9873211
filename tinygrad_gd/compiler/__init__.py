"""Graph to native code, in small passes: storage, lower, schedule, vectorise, loops, emit, machine.

`print(kernel)` shows the scheduled statements, and `kernel.module.text` the LLVM IR.
"""

from .loop import Loop
from .program import Program
from .replay import Replay

__all__ = ["Loop", "Program", "Replay"]
