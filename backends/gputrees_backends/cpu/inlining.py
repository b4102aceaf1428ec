"""Compiles a function that only other compiled functions call.

Numba would optimise and assemble it alone, and again within each caller, which doubles the time of a first fit.
"""

from typing import Any

from numba import types
from numba.core.compiler import CompilerBase, DefaultPassBuilder
from numba.core.registry import CPUDispatcher

from gputrees_backends.cpu.loops import keep_loops_rolled
from gputrees_backends.protocol import Formula


class _Unbuilt(CompilerBase):  # type: ignore[misc]
    def define_pipelines(self) -> list[Any]:
        library = self.state.library = self.state.targetctx.codegen().create_library("inlined")
        # Should Numba rename these steps, they are merely taken again.
        library._optimize_functions = library._optimize_final_module = lambda *_: None
        library._finalize_final_module = lambda: setattr(library, "_finalized", True)
        add_module = library.add_ir_module
        library.add_ir_module = lambda module: add_module(self._annotated(module))
        self.state.flags.no_compile = True
        return [DefaultPassBuilder.define_nopython_pipeline(self.state)]

    def _annotated(self, module: Any) -> Any:
        if not self.state.flags.forceinline:
            for function in module.functions:
                if function.blocks and self.state.func_id.func_name in function.name:
                    function.attributes.add("noinline")
        # A kernel's own loops are long.
        return module if self.state.func_id.modname.startswith(__package__) else keep_loops_rolled(module)


class _Inlined(CPUDispatcher):  # type: ignore[misc]
    def get_call_template(self, arguments: Any, keywords: Any) -> Any:
        """Numba would compile a copy for each constant argument. Inlining brings the constants in anyway."""
        return super().get_call_template(tuple(map(types.unliteral, arguments)), keywords)

    def add_overload(self, result: Any) -> None:
        """There is no entry point for Python to call, so other functions find the code by its name."""
        named = result._replace(entry_point=result.fndesc.mangled_name)
        self.targetctx.insert_user_function(named.entry_point, named.fndesc, [named.library])
        self.overloads[tuple(named.signature.args)] = named


def inlined_only(function: Formula, options: dict[str, Any], apart: bool) -> Any:
    options = options | {"nopython": True, "forceinline": not apart, "no_cpython_wrapper": True}
    return _Inlined(function, locals={}, targetoptions=options, pipeline_class=_Unbuilt)
