"""Compiles helpers as far as LLVM's intermediate form, and leaves the rest to the entry that they end up in.

Numba optimises every function and makes machine code of it, and then does both again within each caller.
For helpers that nest five deep, that is most of the time that a compile takes.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from numba import types
from numba.core import compiler
from numba.core.codegen import JITCodeLibrary
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin


class _Unfinished(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def link(called: Callable[..., Any], body: Callable[..., Any], options: Mapping[str, Any]) -> None:
    """Compiled code that names `called` runs `body`."""

    @cache
    def compiled(args: tuple[types.Type, ...]) -> Any:
        flags: Any = compiler.Flags()
        target = cpu_target.target_context
        cpu_target.options.parse_as_flags(flags, {"nopython": True, **options})
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
        library = _Unfinished(target.codegen(), body.__name__)
        return compiler.compile_extra(cpu_target.typing_context, target, body, args, None, flags, {}, library)

    class Typing(AbstractTemplate):
        key = called

        def generic(self, args: Any, keywords: Any) -> Any:
            return compiled(tuple(map(types.unliteral, args))).signature

    infer_global(called, types.Function(Typing))

    @lower_builtin(called, types.VarArg(types.Any))
    def call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        result = compiled(signature.args)
        context.add_linking_libs([result.library])
        return context.call_internal(builder, result.fndesc, signature, values)
