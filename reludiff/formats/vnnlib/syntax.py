"""S-expressions."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TypeAlias

MAX_NESTING = 200

# A word takes the brackets after it, so that `X[0, 1]` and `real [5]` are one token each.
_TOKEN = re.compile(r'[()]|;.*|"[^"]*"|[^\s();"\[]+(?:\s*+\[[^\[\]()]*+\])?|\[[^\[\]()]*+\]|\S')


class SpecError(Exception):
    """A fault in a spec, and the line that it is on, if it has one."""

    def __init__(self, cause: str, line: int | None = None) -> None:
        super().__init__(cause)
        self.line = line


class Form(list["Expression"]):
    """What stands between a pair of parentheses, the first of which is on `line`."""

    __slots__ = ("line",)

    def __init__(self, line: int) -> None:
        self.line = line

    @property
    def head(self) -> str:
        """The operator or command."""
        if not self or not isinstance(self[0], str):
            raise self.error("expected an operator or a command after '('")
        return self[0]

    def arguments(self, least: int, most: int | None = None) -> list[Expression]:
        count = len(self) - 1
        if count < least or (most is not None and count > most):
            raise self.error(f"{self.head!r} cannot take {count} arguments")
        return self[1:]

    def error(self, cause: str) -> SpecError:
        return SpecError(cause, self.line)


Expression: TypeAlias = str | Form


def commands(text: str) -> Iterator[Form]:
    """Yield each outermost form as soon as it closes."""
    unclosed: list[Form] = []
    for number, line in enumerate(text.split("\n"), 1):
        for token in _TOKEN.findall(line):
            if token == "(":
                if len(unclosed) == MAX_NESTING:
                    raise SpecError(f"it is nested deeper than the limit of {MAX_NESTING}", number)
                unclosed.append(Form(number))
            elif token[0] == ";":
                break
            elif not unclosed:
                raise SpecError(f"expected '(', but found {token[:40]!r}", number)
            elif token[0] == "[" and unclosed[-1] and isinstance(word := unclosed[-1][-1], str):
                unclosed[-1][-1] = word + token  # a shape after a line break
            elif token != ")":
                unclosed[-1].append(token)
            elif len(unclosed) > 1:
                closed = unclosed.pop()
                unclosed[-1].append(closed)
            else:
                yield unclosed.pop()
    if unclosed:
        raise unclosed[0].error("this '(' is never closed: the file may be cut short")
