"""Lowers a `data` statement, and the levels that a model names."""

from __future__ import annotations

from typing import cast

from ddplang.data.levels import label_among, listed_labels
from ddplang.data.options import Missing
from ddplang.diagnostics import suggestion
from ddplang.ir.model import Along, Column, Value
from ddplang.ir.scope import Scope
from ddplang.symbolic.expr import Expr, number
from ddplang.syntax import tree


def lower_column(name: tree.Name, node: tree.Data, scope: Scope) -> Value:
    clauses: dict[str, tree.Clause] = {}
    for clause in node.clauses:
        if clauses.setdefault(clause.keyword, clause) is not clause:
            note = "a column has one header, one list of levels and one list of codes"
            raise scope.type_error("this column already has such a clause", clause, note, "keep one of them")
    header = clauses["header"].items[0] if "header" in clauses else name
    if header is not name and len(node.names) > 1:
        note = "several columns would all read the same values"
        raise scope.type_error("`from` names one header", header, note, "declare each column on its own line")
    patterns: tuple[str, ...] = ()
    if isinstance(name, tree.SetName):
        patterns = tuple(item.text for item in clauses["header"].items) if "header" in clauses else (f"{name.text}*",)
        header = name
    elif "header" in clauses and len(clauses["header"].items) > 1:
        note, mend = "only a set reads several", f"write `data {name.text}[]`, or keep one header"
        raise scope.type_error(f"`{name.text}` is one column, with one header", clauses["header"], note, mend)
    missing = _missing(clauses["missing"], scope) if "missing" in clauses else Missing()
    ranked = node.type.text == "ordinal"
    column_type = "group" if ranked else node.type.text
    levels = _levels(clauses["levels"], column_type, missing, scope) if "levels" in clauses else ()
    column = Column(name.text, column_type, header.text, name.span, levels, missing, ranked, patterns)
    return Along(column.axis.index, column.leaf) if patterns else column.leaf


def column_in(value: object) -> Column | None:
    """The column or the set that a value is, if it is just that."""
    leaf = value.entry if isinstance(value, Along) else value
    is_whole = isinstance(leaf, Expr) and leaf.op == "column" and leaf is leaf.data.leaf
    return cast(Expr, leaf).data if is_whole else None


def _missing(clause: tree.Clause, scope: Scope) -> Missing:
    words = [item for item in clause.items if isinstance(item, tree.Name)]
    for word in words:
        if word.text != "none":
            note, mend = "a code is a number, or text in quotes", f'write `"{word.text}"`, or `none` for no code'
            raise scope.type_error(f"`{word.text}` is not a code", word, note, mend)
    return Missing.of((item.text for item in clause.items if item not in words), complete=bool(words))


def _levels(clause: tree.Clause, column_type: str, missing: Missing, scope: Scope) -> tuple[str, ...]:
    if column_type != "group":
        note = "only a group or an ordinal has levels"
        raise scope.type_error(f"a `{column_type}` column cannot list levels", clause, note, "declare it as `group`")
    labels, seen = listed_labels([item.text for item in clause.items]), set()
    for item, label in zip(clause.items, labels, strict=True):
        if label in seen:
            note = "the list gives each level one place"
            raise scope.type_error(f"the level `{label}` is listed twice", item, note, "remove one")
        if not label or Missing.of([label], complete=False) | missing == missing:
            note = "a cell that holds it would be a blank"
            raise scope.type_error(f'"{item.text}" cannot be a level', item, note, "remove it from one list")
        seen.add(label)
    return labels


def named_level(column: Expr, level: object, node: tree.Node, scope: Scope) -> str:
    """The label of a level that the model names, which must be among any that its column lists."""
    listed = column.data.levels if column.op == "column" else ()
    if (label := label_among(listed, level)) not in listed and listed:
        mend = suggestion(label, listed) or "add it to the list"
        note = f"its levels are {', '.join(listed[:30])}"
        raise scope.type_error(f"`{column.data.name}` has no level `{label}`", node, note, mend)
    return label


def named_rank(column: Expr, level: object, node: tree.Node, scope: Scope) -> Expr:
    """The position of a level of an ordinal, which is what its column holds."""
    if not column.data.levels:
        note, mend = "a comparison by rank needs the ranks before any table is read", "list them: `ordinal [1, 2, 3]`"
        raise scope.type_error(f"`{column.data.name}` does not list its levels", node, note, mend)
    return number(column.data.levels.index(named_level(column, level, node, scope)))
