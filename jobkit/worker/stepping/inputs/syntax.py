"""The source of a function, as a tree."""

from __future__ import annotations

import ast
import functools
from types import CodeType

from jobkit.pickler.bytecode import source_of


@functools.lru_cache(maxsize=1024)
def body_of(code: CodeType, file: str) -> list[ast.stmt] | None:
    """None without a source. `file` is part of the cache's key, as equal code may lie in two."""
    source = source_of(code, file)
    try:
        # An indented definition parses only inside a block.
        tree = ast.parse(("if 1:\n" if source[:1].isspace() else "\n") + source)
    except SyntaxError:
        return None
    ast.increment_lineno(tree, code.co_firstlineno - 2)
    if code.co_name == "<module>":
        return tree.body or None
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and node.name == code.co_name:
            return node.body
    return None


def last_name(node: ast.AST) -> str:
    """`save` for `torch.save`."""
    return getattr(node, "attr", None) or getattr(node, "id", "")


def constant_key(node: ast.Attribute | ast.Subscript) -> str | None:
    """The repr of the key, which is the same for `cfg.rate` and `cfg["rate"]`."""
    if isinstance(node, ast.Attribute):
        return repr(node.attr)
    return repr(node.slice.value) if isinstance(node.slice, ast.Constant) else None


def assigned_to(body: list[ast.stmt], name: str) -> ast.expr | None:
    """What is first assigned to a variable, attribute or entry with this name."""
    for node in ast.walk(ast.Module(body, [])):
        if isinstance(node, ast.Assign | ast.For):
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                for each in getattr(target, "elts", [target]):
                    is_entry = isinstance(each, ast.Subscript) and constant_key(each) == repr(name)
                    if is_entry or last_name(each) == name:
                        return node.value if isinstance(node, ast.Assign) else node.iter
    return None
