"""A generated module: its source, and its functions once they are loaded."""

from __future__ import annotations

import importlib.util
import re
import sys
import tempfile
import threading
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

from ddplang.codegen.emit import Emitter
from ddplang.codegen.layout import Inputs
from ddplang.codegen.naming import anonymous, stem
from ddplang.codegen.tidy import tidied
from ddplang.plan.routines import Routine
from ddplang.symbolic.operators import OPERATORS

if TYPE_CHECKING:
    from ddplang.native.jit import Entry

# What the writer itself calls. The table of operators says where their functions are.
_RUNTIME = {
    "heap": "borrow borrow_singles release",
    "jit": "Entry RoughEntry choose from_bits invoke larger shifted stack stack_singles",
    "matrices": "all_equal copy fill sum_of",
    "runs": "find_runs spread_runs",
    "special": "INF NAN midpoint",
    "memory": "Memory",
    "structs": "Floats Singles",
}
_loading = threading.Lock()


def _with_imports(functions: list[str]) -> str:
    body = "\n\n\n".join(functions)
    words = set(re.findall(r"\w+", body))
    homes = {name: module for module, names in _RUNTIME.items() for name in names.split()}
    homes |= {name: operator.native for name, operator in OPERATORS.items() if operator.native}
    used = sorted((homes[name], name) for name in words & homes.keys())
    imports = [
        f"from ddplang.native.{module} import {', '.join(name for _, name in names)}"
        for module, names in groupby(used, key=lambda pair: pair[0])
    ]
    return "\n".join(["from __future__ import annotations\n\nimport numpy as np\n", *imports, f"\n\n{body}\n"])


class Module:
    """`source` is for people. What is compiled is each routine alone, with numbers for the user's names. So no name can
    change a result, and models share the machine code of any routine in which they agree.
    """

    def __init__(self, routines: Iterable[Routine], inputs: Inputs) -> None:
        self.inputs = inputs
        self.names: dict[Routine, str] = {}
        self._extensions: dict[Routine, Module] = {}
        self.nameless: dict[Routine, str] = {}
        functions = list[str]()
        for routine in routines:
            if routine not in self.names:
                self.names[routine] = f"{stem(routine.name)}{len(self.names)}"
                functions.append(tidied(Emitter(inputs.rolling.routine(routine), inputs).function(self.names[routine])))
                self.nameless[routine] = anonymous(functions[-1], "routine")
        self.source = _with_imports(functions)

    def entry(self, routine: Routine) -> Entry:
        with _loading:
            return _loaded(self.nameless[routine])

    def extension(self, routine: Routine) -> Module:
        """One more routine, whose inputs follow this module's so that both can share a memory."""
        if routine not in self._extensions:
            self._extensions[routine] = Module([routine], self.inputs.copy())
        return self._extensions[routine]


@cache
def _loaded(function: str) -> Entry:
    from ddplang.native.cache import cache_folder, digest  # importing Numba is slow, and `explain` has no need

    content = _with_imports([function]).encode()
    name = f"ddplang_{digest(content)}"
    path = cache_folder() / f"{name}.py"
    if not path.exists() or path.read_bytes() != content:
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
            file.write(content)
        with suppress(PermissionError):  # on Windows, another process is reading the one that it wrote
            Path(file.name).replace(path)
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.routine
