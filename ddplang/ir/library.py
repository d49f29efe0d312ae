"""Finds the defs and families that a model can use: its own, imported ones, and those of the standard library."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain, count
from pathlib import Path

from ddplang.diagnostics import Source, model_error
from ddplang.ir.scope import duplicate
from ddplang.resources import resource_folder
from ddplang.syntax import tree
from ddplang.syntax.parser import parse, read_source

MAX_IMPORTS = 50
STANDARD = "<standard library>"  # among a model's imports, the standard defs that it calls


@dataclass(frozen=True)
class Defs:
    own: dict[str, tree.Def]
    standard: dict[str, tree.Def]
    families: dict[str, tree.Family]


def _defs_in(*sources: Source) -> dict[str, tree.Def]:
    return {node.name.text: node for source in sources for node in parse(source) if isinstance(node, tree.Def)}


@cache
def standard_defs() -> dict[str, tree.Def]:
    files = sorted(resource_folder("stdlib").glob("*.ddp"))
    return _defs_in(*(Source(f"stdlib/{path.name}", read_source(path).text) for path in files))


def _called(nodes: Sequence[tree.Node]) -> Iterator[str]:
    for node in nodes:
        match node:
            case tree.Mixture(parts=parts) | tree.Part(content=tuple(parts)):
                yield from _called(parts)
            case tree.Part(content=tree.Call(callee=tree.Name(text=name))):
                yield name


def _path_of(node: tree.Import) -> str:
    return os.path.normpath(Path(node.span.source.name).parent / node.path.text)


def gather_defs(
    source: Source, statements: Sequence[tree.Node], stored: Mapping[str, Source] | None
) -> tuple[Defs, dict[str, Source]]:
    """The defs, and all the text besides the source that the model rests on. With that `stored`, no file is read."""
    found, imports = _definitions(source, statements, stored)
    own = {name: node for name, node in found.items() if isinstance(node, tree.Def)}
    families = {name: node for name, node in found.items() if isinstance(node, tree.Family)}
    standard = standard_defs() if stored is None else _defs_in(stored.get(STANDARD, Source(STANDARD, "")))
    if called := sorted(standard.keys() & set(_called(statements)) - own.keys()):
        imports[STANDARD] = Source(STANDARD, "\n\n".join(standard[name].span.text for name in called))
    return Defs(own, standard, families), imports


def _definitions(
    source: Source, statements: Sequence[tree.Node], stored: Mapping[str, Source] | None
) -> tuple[dict[str, tree.Def | tree.Family], dict[str, Source]]:
    defs: dict[str, tree.Def | tree.Family] = {}
    imports: dict[str, Source] = {}
    pending = [statements]
    for nodes in pending:
        for node in nodes:
            if isinstance(node, tree.Def | tree.Family):
                if earlier := defs.get(node.name.text):
                    raise duplicate(node.name, earlier.name)
                defs[node.name.text] = node
            elif isinstance(node, tree.Import):
                path = _path_of(node)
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
                pending.append(parse(imports[path]))
    return defs, imports


def without_paths(source: Source, imports: Mapping[str, Source]) -> list[Source]:
    """The source and then its imports, as if they lay in one folder. Results get shared, and paths are private."""
    files, names = {os.path.normpath(source.name): source, **imports}, dict[str, str]()
    for path in map(Path, files):
        choices = chain([path.name], (f"{path.stem}-{number}{path.suffix}" for number in count(2)))
        names[str(path)] = next(name for name in choices if name not in names.values())

    def text_of(file: Source) -> str:
        text = file.text
        for node in reversed(parse(file)):
            if isinstance(node, tree.Import):
                text = f'{text[: node.path.span.start]}"{names[_path_of(node)]}"{text[node.path.span.stop :]}'
        return text

    return [Source(names[path], text_of(file)) for path, file in files.items()]
