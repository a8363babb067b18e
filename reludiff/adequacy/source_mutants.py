"""Mutants of a training function's source: one operator, constant, test or statement is changed.

The functions and classes of the same file that it uses count as its source too.
"""

from __future__ import annotations

import ast
import copy
import dis
import inspect
from collections.abc import Callable, Iterator
from functools import cached_property
from types import CodeType
from typing import Any

import numpy as np

from reludiff.support.errors import InputError

_REACHED = "__mutant_reached__"
_OPERATORS: dict[type[ast.AST], Any] = {
    **{ast.Add: ast.Sub, ast.Sub: ast.Add, ast.Mult: ast.Div, ast.Div: ast.Mult},
    **{ast.FloorDiv: ast.Mult, ast.Mod: ast.FloorDiv, ast.Pow: ast.Mult},
    **{ast.Lt: ast.LtE, ast.LtE: ast.Lt, ast.Gt: ast.GtE, ast.GtE: ast.Gt},
    **{ast.Eq: ast.NotEq, ast.NotEq: ast.Eq, ast.And: ast.Or, ast.Or: ast.And},
}
_OPPOSITES = (("argmax", "argmin"), ("max", "min"), ("maximum", "minimum"), ("mean", "sum"))
_METHODS = dict(_OPPOSITES) | {second: first for first, second in _OPPOSITES}


class Source:
    """A training function that is compiled where it is first called, which may be elsewhere."""

    def __init__(self, tree: ast.Module, name: str, file: str, scope: dict[str, Any]) -> None:
        self._tree, self._name, self._file, self._scope = tree, name, file, scope
        self.was_reached = False

    def __call__(self, *arguments: Any) -> Any:
        return self._function(*arguments)

    @cached_property
    def _function(self) -> Any:
        scope = self._scope | {_REACHED: lambda: setattr(self, "was_reached", True)}
        exec(_compiled(self._tree, self._file), scope)
        return scope[self._name]


def source_mutants(
    train: Callable[..., Any], count: int, rng: np.random.Generator
) -> tuple[Source, dict[str, Source]]:
    """Return the function as it is, and a random `count` of its mutants by description."""
    tree, scope = _gathered(train)
    place = train.__name__, train.__code__.co_filename, scope
    changes = [(node, new) for node in _nodes(tree) for new in _replacements(node)]
    if not changes:
        raise InputError(f"the source of {train.__name__} has nothing to mutate")
    chosen = (changes[k] for k in rng.permutation(len(changes))[:count])
    mutants = {}
    for node, new in sorted(chosen, key=lambda change: (change[0].lineno, change[0].col_offset)):
        name = f"{node.lineno}:{node.col_offset + 1}: {ast.unparse(node)} -> {ast.unparse(new)}"
        # A copy takes the replacement for the node, as if it had copied that already.
        mutants[name] = Source(copy.deepcopy(tree, {id(node): _marked(new)}), *place)
    return Source(tree, *place), mutants


def _gathered(train: Callable[..., Any]) -> tuple[ast.Module, dict[str, Any]]:
    """Return the definitions to mutate, and the values of the other names that they read."""
    try:
        lines, _ = inspect.findsource(train)
        first_line, known = train.__code__.co_firstlineno, train.__globals__
        file = ast.parse("".join(lines))
        own = next(
            node
            for node in ast.walk(file)
            if isinstance(node, ast.FunctionDef)
            and node.name == train.__name__
            and first_line == min([node.lineno, *(d.lineno for d in node.decorator_list)])
        )
    except (OSError, TypeError, AttributeError, SyntaxError, StopIteration) as error:
        raise InputError(
            "mutants need the training function's source: use def, in a file or a notebook"
        ) from error
    defined = {n.name: n for n in file.body if isinstance(n, ast.FunctionDef | ast.ClassDef)}
    enclosed = inspect.getclosurevars(train).nonlocals
    used: list[ast.stmt] = [own]
    scope = {"__name__": known.get("__name__"), **enclosed}
    for definition in used:
        for name in _globals_read(_compiled(ast.Module([definition], []), "")):
            if name in defined and name not in enclosed:
                used += [defined[name]] * (defined[name] not in used)
            elif name in known:
                scope.setdefault(name, known[name])
    return ast.Module(sorted(used, key=lambda node: node.lineno), []), scope


def _compiled(tree: ast.Module, file: str) -> CodeType:
    return compile(ast.fix_missing_locations(tree), file, "exec")


def _globals_read(code: CodeType) -> Iterator[str]:
    for step in dis.get_instructions(code):
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            yield step.argval
        elif isinstance(step.argval, CodeType):
            yield from _globals_read(step.argval)


def _nodes(node: ast.AST) -> Iterator[ast.expr | ast.stmt]:
    """Yield all that can be replaced: no annotation, and nothing inside a pattern or a message."""
    for field, value in ast.iter_fields(node):
        for child in value if isinstance(value, list) else [value]:
            is_inert = field in ("annotation", "returns", "pattern") or isinstance(child, ast.Raise)
            if isinstance(child, ast.AST) and not is_inert:
                yield from [child] if isinstance(child, ast.expr | ast.stmt) else []
                yield from _nodes(child)


def _replacements(node: ast.expr | ast.stmt) -> Iterator[ast.expr | ast.stmt]:
    match node:
        case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
            yield ast.BinOp(left, _OPERATORS[type(op)](), right)
        case ast.BoolOp(op, values):
            yield ast.BoolOp(_OPERATORS[type(op)](), values)
        case ast.Compare(left, [test], rights) if type(test) in _OPERATORS:
            yield ast.Compare(left, [_OPERATORS[type(test)]()], rights)
        case ast.UnaryOp(_, operand):
            yield operand
        case ast.Constant(bool(value)):
            yield ast.Constant(not value)
        case ast.Constant(int(value)):
            yield ast.Constant(value + 1)
        case ast.Constant(float(value)):
            yield ast.Constant(10 * value or 1.0)
        case ast.Attribute(owner, name, ast.Load()) if name in _METHODS:
            yield ast.Attribute(owner, _METHODS[name], ast.Load())
        case ast.AugAssign(target, op, operand) if type(op) in _OPERATORS:
            yield ast.AugAssign(target, _OPERATORS[type(op)](), operand)
            yield ast.Pass()
        case ast.Expr(ast.Call()) | ast.Break() | ast.Continue():
            yield ast.Pass()


def _marked(new: ast.expr | ast.stmt) -> ast.expr | ast.stmt:
    """Make a replacement say when it is reached. The call gives None."""
    call = ast.Call(ast.Name(_REACHED, ast.Load()), [], [])
    if isinstance(new, ast.expr):
        return ast.BoolOp(ast.Or(), [call, new])
    return ast.If(call, [ast.Pass()], [new])
