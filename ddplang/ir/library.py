"""Finds the defs that a model can use: its own, imported ones, and those of the standard library."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

from ddplang.diagnostics import Source, model_error
from ddplang.ir.scope import duplicate
from ddplang.resources import resource_folder
from ddplang.syntax import tree
from ddplang.syntax.parser import parse, read_source

MAX_IMPORTS = 50


@cache
def standard_defs() -> dict[str, tree.Def]:
    files = sorted(resource_folder("stdlib").glob("*.ddp"))
    nodes = [node for path in files for node in parse(Source(f"stdlib/{path.name}", read_source(path).text))]
    return {node.name.text: node for node in nodes if isinstance(node, tree.Def)}


def gather_defs(
    source: Source, statements: Sequence[tree.Node], stored: Mapping[str, Source] | None
) -> tuple[dict[str, tree.Def], dict[str, Source]]:
    """The model's own and imported defs, and the imported files. With `stored` files, no file is read."""
    defs: dict[str, tree.Def] = {}
    imports: dict[str, Source] = {}
    pending = [(source, statements)]
    for importer, nodes in pending:
        for node in nodes:
            if isinstance(node, tree.Def):
                if earlier := defs.get(node.name.text):
                    raise duplicate(node.name, earlier.name)
                defs[node.name.text] = node
            elif isinstance(node, tree.Import):
                path = os.path.normpath(Path(importer.name).parent / node.path.text)
                if path in imports or path == os.path.normpath(source.name):
                    continue
                if len(imports) == MAX_IMPORTS:
                    message = f"the model imports more than {MAX_IMPORTS} files"
                    note = "files that are imported by other files count too"
                    raise model_error("limit", message, node.span, note, "gather the defs in fewer files")
                if stored is not None and path not in stored:
                    note = "a stored fit reads only the files that it holds"
                    raise model_error("file", f"{path} was not saved with the fit", node.span, note, "fit it again")
                imports[path] = read_source(Path(path), node.path.span) if stored is None else stored[path]
                pending.append((imports[path], parse(imports[path])))
    return defs, imports
