"""Folds temporaries that are used once into their use, so that generated code reads as formulas."""

from __future__ import annotations

import ast
import re
from collections import Counter

from ddplang.codegen.naming import BORROWED

_TEMPORARY = re.compile(r"\bt\d+\b")
_LONGEST_FORMULA = 64


class _Inliner(ast.NodeTransformer):
    def __init__(self, pending: dict[str, ast.Assign]) -> None:
        self.pending, self.inlined = pending, set[ast.stmt]()

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if assignment := self.pending.pop(node.id, None):
            self.inlined.add(assignment)
            return assignment.value
        return node

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        """`1.0 * (a < b) != 0` is `a < b`."""
        self.generic_visit(node)
        match node:
            case ast.Compare(ast.BinOp(ast.Constant(1.0), ast.Mult(), ast.Compare() as inner), [ast.NotEq()]):
                return inner
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        match node:
            case ast.Call(ast.Name("int"), [ast.Constant(float(value))]):
                return ast.Constant(int(value))
        return node


def _tidy_block(block: list[ast.stmt], mentions: Counter[str]) -> list[ast.stmt]:
    inliner = _Inliner({})
    for statement in block:
        if isinstance(statement, ast.For | ast.If):
            statement.body = _tidy_block(statement.body, mentions)
            if isinstance(statement, ast.If):
                statement.test = inliner.visit(statement.test)
            continue
        inliner.visit(statement)
        if isinstance(statement, ast.Assign) and isinstance(target := statement.targets[0], ast.Name):
            # The order of the arithmetic must not depend on how long the user's names are.
            is_short = len(BORROWED.sub("name_1", ast.unparse(statement.value))) <= _LONGEST_FORMULA
            if _TEMPORARY.fullmatch(target.id) and mentions[target.id] == 2 and is_short:
                inliner.pending[target.id] = statement
    return [statement for statement in block if statement not in inliner.inlined]


def tidied(source: str) -> str:
    [function] = ast.parse(source).body
    assert isinstance(function, ast.FunctionDef)
    function.body = _tidy_block(function.body, Counter(_TEMPORARY.findall(source)))
    return ast.unparse(function)
