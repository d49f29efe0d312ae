"""The `%%ddp` cell magic, which `%load_ext ddplang` registers."""

from __future__ import annotations

from typing import Any

from ddplang.api.model import Model
from ddplang.diagnostics import Source, UsageError
from ddplang.ir.lower import lower_source


def register(shell: Any) -> None:
    def ddp(line: str, cell: str) -> Model:
        """`%%ddp NAME` compiles the rest of the cell, and keeps the model as NAME, or by default as `model`."""
        if not (name := line.strip() or "model").isidentifier():
            raise UsageError(f"write `%%ddp` or `%%ddp NAME`, not `%%ddp {name}`")
        # If this cell fails, later ones must not go on to fit its earlier version.
        if isinstance(shell.user_ns.get(name), Model):
            del shell.user_ns[name]
        # The line break stands for the line of `%%ddp`, so that findings count lines as the notebook does.
        shell.user_ns[name] = model = Model(lower_source(Source(name, "\n" + cell)))
        return model

    shell.register_magic_function(ddp, "cell")
