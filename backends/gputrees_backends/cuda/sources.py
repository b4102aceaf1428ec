"""Assembles the source of a module: the prelude, the table layouts, formulas, and a file of kernels."""

from collections.abc import Mapping
from importlib.resources import files

from gputrees_backends import layout
from gputrees_backends.formulas.translate import define_slots, translate
from gputrees_backends.formulas.types import SCALARS, TABLES, VECTORS
from gputrees_backends.protocol import Formula

# Launch geometry that both the kernels and the backend need.
WARP = 32
THREADS = 256
ROWS_PER_THREAD = 4  # in `differentiate`
ENCODE_FEATURES = 32  # that one thread encodes
WORD_BYTES = 16  # of codes, loaded at once
HISTOGRAM_THREADS = 512
SHARED_CELLS = 4096  # 64 KiB, which every supported architecture grants a block
GEOMETRY = ("WARP", "THREADS", "ROWS_PER_THREAD", "ENCODE_FEATURES", "WORD_BYTES", "HISTOGRAM_THREADS", "SHARED_CELLS")


def _read(name: str) -> str:
    return files(__package__).joinpath("kernels", name).read_text(encoding="utf-8")


def _preamble(slots: Mapping[str, Formula]) -> str:
    constants = {name: value for name, value in vars(layout).items() if name.isupper()}
    constants |= {name: globals()[name] for name in GEOMETRY}
    declarations = "".join(f"[[maybe_unused]] constexpr int {name} = {value};\n" for name, value in constants.items())
    return declarations + _read("prelude.cuh") + _read("warp.cuh") + define_slots(slots)


def module_source(name: str, slots: Mapping[str, Formula], types: Mapping[str, str]) -> str:
    """Return kernels/`name`.cu, with its formulas and its element types defined."""
    aliases = "".join(f"using {alias} = {kind};\n" for alias, kind in types.items())
    return _preamble(slots) + aliases + _read(f"{name}.cu")


def each_source(formula: Formula) -> str:
    """Return a kernel `each` that gives a thread to each index. A table is passed as its address and its width."""
    parameters, arguments = ["i64 count"], ["index"]
    for position, kind in enumerate(list(translate(formula).parameters.values())[1:]):
        name = f"argument{position}"
        if kind in TABLES:
            element = SCALARS[VECTORS[TABLES[kind]]]
            parameters += [f"{element}* {name}", f"i64 {name}_width"]
            arguments.append(f"Table<{element}>{{{name}, {name}_width}}")
        else:
            parameters.append(f"{SCALARS[VECTORS[kind]]}* {name}" if kind in VECTORS else f"{SCALARS[kind]} {name}")
            arguments.append(name)
    return (
        f"{_preamble({'body': formula})}KERNEL(THREADS) each({', '.join(parameters)}) {{\n"
        "  const i64 index = thread_index();\n"
        f"  if (index < count) formula_body({', '.join(arguments)});\n}}\n"
    )
