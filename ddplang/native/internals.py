"""All that ddplang uses of Numba below its public interface. `tests/test_numba.py` tries each piece.

Numba optimises every function and makes machine code of it, and then does both again within each caller. For helpers
that nest five deep, that is most of the time that a compile takes. So helpers are compiled only as far as LLVM's
intermediate form, and the rest is left to the entry that they end up in.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from numba import types
from numba.core import cgutils, compiler
from numba.core.codegen import JITCodeLibrary
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_global
from numba.extending import infer_getattr, lower_builtin

declared_function, on_stack = cgutils.get_or_insert_function, cgutils.alloca_once_value


class _Unfinished(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def define(called: Callable[..., Any], signature_of: Callable[[tuple], Any], emit: Callable[..., Any]) -> Any:
    """Gives compiled code a function. Returns what makes a method of it for `types.BoundFunction`."""

    class Typing(AbstractTemplate):
        key, this = called, None

        def generic(self, args: Any, keywords: Any) -> Any:
            args = tuple(map(types.unliteral, args))
            if self.this is None:
                return signature_of(args)
            whole = signature_of((self.this, *args))
            return whole.replace(args=whole.args[1:], recvr=self.this, pysig=None)

    infer_global(called, types.Function(Typing))
    lower_builtin(called, types.VarArg(types.Any))(emit)
    return Typing


def link(called: Callable[..., Any], body: Callable[..., Any], options: Mapping[str, Any]) -> Any:
    """Compiled code that names `called` runs `body`."""

    @cache
    def compiled(args: tuple[types.Type, ...]) -> Any:
        flags: Any = compiler.Flags()
        target = cpu_target.target_context
        cpu_target.options.parse_as_flags(flags, {"nopython": True, **options})
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
        library = _Unfinished(target.codegen(), body.__name__)
        return compiler.compile_extra(cpu_target.typing_context, target, body, args, None, flags, {}, library)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        result = compiled(signature.args)
        context.add_linking_libs([result.library])
        return context.call_internal(builder, result.fndesc, signature, values)

    return define(called, lambda args: compiled(args).signature, emit)


def define_attributes(owner: type, type_of: Callable[[Any, str], Any]) -> None:
    """`type_of` gives the type of an attribute of such an owner, or None if it has none of that name."""

    @infer_getattr
    class Attributes(AttributeTemplate):
        key = owner

        def generic_resolve(self, value: Any, name: str) -> Any:  # type: ignore[override]
            return type_of(value, name)
