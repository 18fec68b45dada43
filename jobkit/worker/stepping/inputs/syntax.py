"""The source of a function, as a tree."""

from __future__ import annotations

import ast
import functools
import inspect
import linecache
import tokenize
from types import CodeType


@functools.lru_cache
def body_of(code: CodeType, file: str) -> list[ast.stmt] | None:
    """None without a source. `file` is part of the cache's key, as equal code may lie in two."""
    lines = linecache.getlines(file)[code.co_firstlineno - 1 :]
    if not lines:
        return None
    try:
        if code.co_name == "<module>":
            return ast.parse("".join(lines)).body
        # An indented definition parses only inside a block.
        opening = "if 1:\n" if lines[0][0].isspace() else "\n"
        tree = ast.parse(opening + "".join(inspect.getblock(lines)))
    except (SyntaxError, tokenize.TokenError):
        return None
    ast.increment_lineno(tree, code.co_firstlineno - 2)
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and node.name == code.co_name:
            return node.body
    return None


def last_name(node: ast.expr) -> str:
    """`save` for `torch.save`."""
    return getattr(node, "attr", None) or getattr(node, "id", "")


def constant_key(node: ast.Attribute | ast.Subscript) -> str | None:
    """The repr of the key, which is the same for `cfg.rate` and `cfg["rate"]`."""
    if isinstance(node, ast.Attribute):
        return repr(node.attr)
    return repr(node.slice.value) if isinstance(node.slice, ast.Constant) else None
