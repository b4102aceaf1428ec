"""Tells LLVM not to unroll a formula's loops.

They mostly run over a few rows. Unrolled, each becomes two or three loops, whose ends the processor guesses wrong.
"""

from typing import Any

from llvmlite import ir


def _latches(block: Any, path: tuple[Any, ...], seen: set[Any]) -> list[tuple[Any, Any]]:
    """Return each branch that goes back to a block on the way to it, with that block."""
    seen.add(block)
    found = []
    for target in getattr(block.terminator, "operands", ()):
        if target in path or target is block:
            found.append((block.terminator, target))
        elif isinstance(target, ir.Block) and target not in seen:
            found += _latches(target, (*path, block), seen)
    return found


def keep_loops_rolled(module: ir.Module) -> ir.Module:
    hints = [
        module.add_metadata(["llvm.loop.unroll.runtime.disable"]),
        module.add_metadata(["llvm.loop.interleave.count", ir.IntType(32)(1)]),
    ]
    for function in module.functions:
        loops = {}
        for branch, header in _latches(function.blocks[0], (), set()) if function.blocks else ():
            if header not in loops:
                loops[header] = loop = module.add_metadata([function.name, header.name])
                loop.operands = (loop, *hints)  # a loop is identified by a node that refers to itself
            branch.set_metadata("llvm.loop", loops[header])
    return module
