"""Type-checks formulas and translates them to CUDA C++.

The subset: assignment, `if`, `while`, `for` over `range`, `break`, `continue`, `return`; arithmetic, bit operations
and comparisons on operands of one type; `int`, `float`, `abs`, and `min` and `max` of integers; module-level
constants, records, other formulas, and the functions of `formulas`, `team` and `packs`. A variable keeps its type,
and a condition is a `bool`.
"""

import ast
import builtins
import inspect
import textwrap
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from types import FunctionType
from typing import Any, NoReturn, get_type_hints

from gputrees_backends import formulas
from gputrees_backends.formulas import packs, team
from gputrees_backends.formulas.types import (
    NOTHING,
    POINTERS,
    SCALARS,
    TABLES,
    VECTORS,
    FormulaError,
    Typed,
    literal,
    record_fields,
)

NUMBERS = (int, float)
# To the C++ and the operand types. Python's // and % round down where C++ truncates, so they are helpers.
OPERATORS: dict[type, tuple[str, tuple[type, ...]]] = {
    ast.Add: ("({} + {})", NUMBERS),
    ast.Sub: ("({} - {})", NUMBERS),
    ast.Mult: ("({} * {})", NUMBERS),
    ast.Div: ("({} / {})", (float,)),
    ast.FloorDiv: ("floor_divide({}, {})", (int,)),
    ast.Mod: ("floor_remainder({}, {})", (int,)),
    ast.LShift: ("({} << {})", (int,)),
    ast.RShift: ("({} >> {})", (int,)),
    ast.BitAnd: ("({} & {})", (int, bool)),
    ast.BitOr: ("({} | {})", (int, bool)),
    ast.BitXor: ("({} ^ {})", (int, bool)),
    ast.And: ("({} && {})", (bool,)),
    ast.Or: ("({} || {})", (bool,)),
    ast.Lt: ("({} < {})", NUMBERS),
    ast.LtE: ("({} <= {})", NUMBERS),
    ast.Gt: ("({} > {})", NUMBERS),
    ast.GtE: ("({} >= {})", NUMBERS),
    ast.Eq: ("({} == {})", (*NUMBERS, bool)),
    ast.NotEq: ("({} != {})", (*NUMBERS, bool)),
    ast.USub: ("(-{})", NUMBERS),
    ast.Not: ("(!{})", (bool,)),
}
# From a function and its argument types. Float min and max are absent: the backends disagree on NaN.
PRIMITIVES: dict[tuple[Any, ...], Typed] = {
    **{(int, kind): Typed("(i64)", int) for kind in SCALARS},
    **{(float, kind): Typed("(double)", float) for kind in NUMBERS},
    **{(abs, kind): Typed("magnitude", kind) for kind in NUMBERS},
    (min, int, int): Typed("lesser", int),
    (max, int, int): Typed("greater", int),
    **{(formulas.past, kind, int): Typed("past", kind) for kind in VECTORS},
}
# The functions of these modules are written in C++ too, under the same names. They store only to `target`.
NATIVE_MODULES = (formulas.__name__, team.__name__, packs.__name__)
TEAM_CONSTANTS = {"LANE": "team_lane()", "LANES": "(i64)TEAM"}


@dataclass
class Translation:
    """A formula in C++."""

    name: str
    parameters: dict[str, Any]
    result: Any
    written: set[str] = field(default_factory=set)  # the array parameters that it stores to
    definitions: dict[str, None] = field(default_factory=dict)  # an ordered set: all it needs, then itself


@cache
def translate(formula: Callable[..., Any]) -> Translation:
    """Check `formula` and everything that it calls, and translate them."""
    if formula.__module__ in NATIVE_MODULES:
        parameters = get_type_hints(formula)
        result = parameters.pop("return")
        return Translation(formula.__name__, parameters, result, {"target"})
    return _Translator(formula).run()


def define_slots(slots: Mapping[str, Callable[..., Any]]) -> str:
    """Return C++ that defines the formulas and names each as `formula_<slot>`."""
    translations = {slot: translate(formula) for slot, formula in slots.items()}
    definitions = {code: None for translation in translations.values() for code in translation.definitions}
    aliases = [f"#define formula_{slot} {translation.name}" for slot, translation in translations.items()]
    return "\n".join([*definitions, *aliases, ""])


def _global_name(definition: Any) -> str:
    qualified = f"{definition.__module__}.{definition.__qualname__}"
    return "".join(letter if letter.isalnum() else "_" for letter in qualified)


def _root_name(node: ast.expr) -> str:
    """Return the variable that holds the array which `node` is a part of."""
    match node:
        case ast.Subscript(whole) | ast.Attribute(whole) | ast.Call(_, [whole, *_]):
            return _root_name(whole)
    return ast.unparse(node)


class _Translator:
    """Translates one function. Its variables get a trailing underscore, which no C++ keyword has."""

    def __init__(self, formula: Callable[..., Any]) -> None:
        self.formula = formula
        definition = ast.parse(textwrap.dedent(inspect.getsource(formula))).body[0]
        hints = get_type_hints(formula)
        names = list(inspect.signature(formula).parameters)
        if not isinstance(definition, ast.FunctionDef) or {*names, "return"} != set(hints):
            raise FormulaError(f"{formula.__name__}: a formula is a def with every type annotated")
        self.definition = definition
        self.variables = {name: hints[name] for name in names}
        self.out = Translation(_global_name(formula), dict(self.variables), hints["return"])

    def run(self) -> Translation:
        out = self.out
        body = self.block(self.definition.body)
        self.require(out.result is NOTHING or self.returns(self.definition.body), "a path does not return")
        parameters = ", ".join(self.declare(name) for name in out.parameters)
        local = "".join(f"{self.declare_local(name)};\n" for name in self.variables if name not in out.parameters)
        head = f"__device__ __forceinline__ {self.spell(out.result)} {out.name}({parameters})"
        out.definitions[f"{head} {{\n{local}{body}\n}}"] = None
        return out

    def refuse(self, reason: str, node: ast.AST | None = None) -> NoReturn:
        where = f" in `{ast.unparse(node).splitlines()[0]}`" if node else ""
        raise FormulaError(f"{self.formula.__name__}: {reason}{where}")

    def require(self, condition: bool, reason: str, node: ast.AST | None = None) -> None:
        if not condition:
            self.refuse(reason, node)

    def returns(self, body: list[ast.stmt]) -> bool:
        match body:
            case [*_, ast.If(_, then, otherwise)]:
                return self.returns(then) and self.returns(otherwise)
            case _:
                return bool(body) and isinstance(body[-1], ast.Return)

    def spell(self, kind: Any) -> str:
        if kind is NOTHING:
            return "void"
        if kind in SCALARS:
            return SCALARS[kind]
        if kind in POINTERS:
            return POINTERS[kind]
        if kind in TABLES:
            return f"Table<{SCALARS[VECTORS[TABLES[kind]]]}>"
        fields = record_fields(kind)
        self.require(bool(fields) and TABLES.keys().isdisjoint(fields.values()), f"unsupported type {kind}")
        members = " ".join(f"{self.spell(member)} {name}_;" for name, member in fields.items())
        self.out.definitions[f"struct {_global_name(kind)} {{ {members} }};"] = None
        return _global_name(kind)

    def declare(self, name: str) -> str:
        kind = self.variables[name]
        if kind in team.UNIFORM_RECORDS:
            return f"const {self.spell(kind)}& {name}_"
        read_only = kind in POINTERS and name in self.out.parameters and name not in self.out.written
        return f"{'const ' if read_only else ''}{self.spell(kind)} {name}_"

    def declare_local(self, name: str) -> str:
        if self.variables[name] in team.UNIFORM_RECORDS:
            return f"TEAM_LOCAL({self.spell(self.variables[name])}, {name}_)"
        return f"[[maybe_unused]] {self.declare(name)}{{}}"

    def lookup(self, node: ast.expr) -> Any:
        match node:
            case ast.Name(name) if name not in self.formula.__code__.co_varnames:
                return self.formula.__globals__.get(name, getattr(builtins, name, None))
        return None

    def block(self, body: list[ast.stmt]) -> str:
        return "{\n" + "".join(f"{self.statement(node)}\n" for node in body) + "}"

    def statement(self, node: ast.stmt) -> str:
        match node:
            case ast.Expr(ast.Constant(str())):
                return ""
            case ast.Expr(ast.Call() as call):
                return f"{self.call(call, may_write=True).code};"
            case ast.Assign([target], value):
                return self.assign(target, self.whole_value(target, value))
            case ast.AugAssign(target, operator, value):
                return self.assign(target, self.operate(node, operator, target, value))
            case ast.Return(None):
                self.require(self.out.result is NOTHING, "a value must be returned", node)
                return "return;"
            case ast.Return(ast.expr() as value):
                code, kind = self.whole_value(None, value)
                self.require(
                    kind is self.out.result, f"{kind.__name__} where {self.out.result.__name__} is needed", node
                )
                return f"return {code};"
            case ast.If(test, then, otherwise):
                return f"if ({self.typed(test, bool)}) {self.block(then)} else {self.block(otherwise)}"
            case ast.While(test, body, []):
                return f"FORMULA_LOOP while ({self.typed(test, bool)}) {self.block(body)}"
            case ast.For(ast.Name() as target, ast.Call(ast.Name("range"), bounds, []), body, []):
                return self.loop(target, bounds, body)
            case ast.Break() | ast.Continue():
                return f"{type(node).__name__.lower()};"
        self.refuse("unsupported statement", node)

    def loop(self, target: ast.Name, bounds: list[ast.expr], body: list[ast.stmt]) -> str:
        upward = len(bounds) < 3 or not isinstance(bounds[2], ast.UnaryOp)
        self.require(0 < len(bounds) <= 3 and upward, "a range counts up", target)
        given = [self.typed(bound, int) for bound in bounds]
        start, stop, step = ["0", *given, "1"] if len(given) == 1 else [*given, "1"][:3]
        head = f"i64 at = {start}, stop = {stop}, step = {step}; at < stop; at += step"
        return f"FORMULA_LOOP for ({head}) {{ {self.assign(target, Typed('at', int))} {self.block(body)} }}"

    def whole_value(self, target: ast.expr | None, node: ast.expr) -> Typed:
        """Translate all that is assigned or returned. Nothing else in the statement can be reordered around it."""
        alone = isinstance(node, ast.Call) and not isinstance(target, ast.Subscript)
        value = self.call(node, may_write=True) if isinstance(node, ast.Call) and alone else self.expression(node)
        self.require(value.type not in TABLES, "a table may not be assigned", node)
        if value.type in POINTERS:
            self.mark_written(node)  # through its new name, it may be
        return value

    def assign(self, target: ast.expr, value: Typed) -> str:
        if isinstance(target, ast.Name):
            self.variables.setdefault(target.id, value.type)
        else:
            self.require(isinstance(target, ast.Subscript) and value.type in NUMBERS, "cannot assign", target)
            self.mark_written(target)
        if value.type in team.UNIFORM_RECORDS:
            return f"publish({self.typed(target, value.type)}, {value.code});"
        return f"{self.typed(target, value.type)} = {value.code};"

    def mark_written(self, node: ast.expr) -> None:
        if isinstance(node, ast.IfExp):
            self.mark_written(node.body)
            self.mark_written(node.orelse)
        self.out.written.add(_root_name(node))

    def typed(self, node: ast.expr, kind: Any) -> str:
        code, actual = self.expression(node)
        self.require(actual is kind, f"{actual.__name__} where {kind.__name__} is needed", node)
        return code

    def expression(self, node: ast.expr) -> Typed:
        match node:
            case ast.Name(name) if name in self.variables:
                return Typed(f"{name}_", self.variables[name])
            case ast.Name(name) if name in TEAM_CONSTANTS:
                return Typed(TEAM_CONSTANTS[name], int)
            case ast.Name():
                return literal(self.lookup(node)) or self.refuse("not a variable or a scalar constant", node)
            case ast.Constant(value):
                return literal(value) or self.refuse("unsupported constant", node)
            case ast.UnaryOp(sign, operand):
                return self.operate(node, sign, operand)
            case ast.BinOp(left, operator, right):
                return self.operate(node, operator, left, right)
            case ast.Compare(left, [comparison], [right]):
                return Typed(self.operate(node, comparison, left, right).code, bool)
            case ast.BoolOp(connective, [first, *rest]):
                return self.operate(node, connective, first, ast.BoolOp(connective, rest) if rest[1:] else rest[0])
            case ast.IfExp(test, then, otherwise):
                code, kind = self.expression(then)
                self.require(kind in SCALARS or kind in POINTERS, "only scalars and vectors may be chosen", node)
                return Typed(f"({self.typed(test, bool)} ? {code} : {self.typed(otherwise, kind)})", kind)
            case ast.Subscript(array, ast.Tuple([row, column])):
                return self.index(self.index(self.expression(array), row), column)
            case ast.Subscript(array, index):
                return self.index(self.expression(array), index)
            case ast.Attribute(record, name):
                code, kind = self.expression(record)
                self.require(name in record_fields(kind), "not a record's field", node)
                return Typed(f"{code}.{name}_", record_fields(kind)[name])
            case ast.Call():
                return self.call(node, may_write=False)
        self.refuse("unsupported expression", node)

    def operate(self, node: ast.AST, operator: ast.AST, first: ast.expr, *others: ast.expr) -> Typed:
        pattern, kinds = OPERATORS.get(type(operator), ("", ()))
        code, kind = self.expression(first)
        self.require(kind in kinds, f"unsupported operator on {kind.__name__}", node)
        return Typed(pattern.format(code, *(self.typed(other, kind) for other in others)), kind)

    def index(self, array: Typed, index: ast.expr) -> Typed:
        element = VECTORS.get(array.type) or TABLES.get(array.type) or self.refuse("not an array", index)
        self.require(not isinstance(index, ast.UnaryOp), "an index counts from zero", index)
        return Typed(f"{array.code}[{self.typed(index, int)}]", element)

    def call(self, node: ast.Call, may_write: bool) -> Typed:
        function = self.lookup(node.func)
        self.require(not node.keywords, "arguments go by position", node)
        arguments = [self.expression(argument) for argument in node.args]
        codes, kinds = ", ".join(code for code, _ in arguments), [kind for _, kind in arguments]
        if primitive := PRIMITIVES.get((function, *kinds)):
            return Typed(f"({primitive.code}({codes}))", primitive.type)
        if fields := record_fields(function):
            self.require(kinds == list(fields.values()), "the record's fields have other types", node)
            for argument, kind in zip(node.args, kinds, strict=True):
                if kind in POINTERS:
                    self.mark_written(argument)
            return Typed(f"{self.spell(function)}{{{codes}}}", function)
        self.require(isinstance(function, FunctionType), "unsupported function or argument types", node)
        self.require(function is not self.formula, "recursion", node)
        callee = translate(function)
        self.require(kinds == list(callee.parameters.values()), "the parameters have other types", node)
        for parameter, argument in zip(callee.parameters, node.args, strict=True):
            if parameter in callee.written:
                # C++ leaves the order within an expression open, so a store must not hide in one.
                self.require(may_write, "a formula that stores is called as a statement, or as a whole value", node)
                self.mark_written(argument)
        self.out.definitions.update(callee.definitions)
        return Typed(f"{callee.name}({codes})", callee.result)
