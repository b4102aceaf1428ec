"""Assembles the source of a module: the prelude, the table layouts, formulas, and a file of kernels."""

from collections.abc import Mapping
from importlib.resources import files
from typing import Any

from gputrees_backends import layout
from gputrees_backends.formulas.packs import BOUND_ROWS
from gputrees_backends.formulas.translate import define_slots, translate
from gputrees_backends.formulas.types import POINTERS, SCALARS, TABLES, VECTORS, record_fields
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


def _preamble(slots: Mapping[str, Formula], helpers: str = "") -> str:
    constants = {name: value for name, value in vars(layout).items() if name.isupper()}
    constants |= {name: globals()[name] for name in GEOMETRY}
    declarations = "".join(f"[[maybe_unused]] constexpr int {name} = {value};\n" for name, value in constants.items())
    return declarations + _read("prelude.cuh") + _read("warp.cuh") + helpers + define_slots(slots)


def module_source(name: str, slots: Mapping[str, Formula], types: Mapping[str, str]) -> str:
    """Return kernels/`name`.cu, with its formulas and its element types defined."""
    aliases = "".join(f"using {alias} = {kind};\n" for alias, kind in types.items())
    return _preamble(slots) + aliases + _read(f"{name}.cu")


def _receive(name: str, kind: Any, parameters: list[str]) -> str:
    """Declare the kernel parameters that carry one argument, and return the expression that joins them."""
    if kind in TABLES:
        element = SCALARS[VECTORS[TABLES[kind]]]
        parameters += [f"{element}* {name}", f"i64 {name}_width"]
        return f"Table<{element}>{{{name}, {name}_width}}"
    if fields := record_fields(kind):
        return f"{{{', '.join(_receive(f'{name}_{field}', fields[field], parameters) for field in fields)}}}"
    parameters.append(f"{(SCALARS | POINTERS)[kind]} {name}")
    return name


def _signature(formula: Formula) -> tuple[str, list[str]]:
    parameters = ["i64 count"]
    kinds = list(translate(formula).parameters.values())[1:]
    arguments = [_receive(f"argument{position}", kind, parameters) for position, kind in enumerate(kinds)]
    return ", ".join(parameters), arguments


def each_source(formula: Formula) -> str:
    """Return a kernel `each` that gives a thread to each index."""
    parameters, arguments = _signature(formula)
    return (
        f"{_preamble({'body': formula})}KERNEL(THREADS, 1) each({parameters}) {{\n"
        "  const i64 index = thread_index();\n"
        f"  if (index < count) formula_body({', '.join(['index', *arguments])});\n}}\n"
    )


def team_source(formula: Formula, lanes: int) -> str:
    """Return a kernel `each_team` in which teams of `lanes` threads take the indices as they come free."""
    parameters, (scratch, *arguments) = _signature(formula)
    preamble = _preamble(
        {"body": formula},
        f"[[maybe_unused]] constexpr int TEAM = {lanes}, BOUND_ROWS = {BOUND_ROWS};\n{_read('team.cuh')}",
    )
    return (
        f"{preamble}KERNEL(THREADS, 1) each_team(i64 teams, i64* tickets, i64 scratch_words, {parameters}) {{\n"
        "  const i64 team = thread_index() / TEAM;\n"
        "  for (i64 index = team; index < count && team < teams; index = next_task(tickets, teams, count))\n"
        f"    formula_body({', '.join(['index', f'{scratch} + team * scratch_words', *arguments])});\n}}\n"
    )
