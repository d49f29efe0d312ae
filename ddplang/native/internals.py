"""All that ddplang uses of Numba below its public interface. `tests/test_numba.py` tries each piece.

Numba optimises every function and makes machine code of it, and then does both again within each caller. It also runs
some twenty passes for arrays, closures and objects, none of which compiled code has here. So a function is taken only
through the passes that it needs, and only as far as LLVM's text. The rest is left to `machine.py`.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from copy import copy
from functools import cache
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import analysis, bytecode, cgutils, compiler, errors, funcdesc, ir_utils, lowering, ssa, typed_passes
from numba.core import ir as numba_ir
from numba.core.codegen import JITCPUCodegen
from numba.core.compiler_lock import global_compiler_lock
from numba.core.interpreter import Interpreter
from numba.core.registry import cpu_target
from numba.core.rewrites import rewrite_registry
from numba.core.targetconfig import ConfigStack
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_global
from numba.extending import infer_getattr, lower_builtin

_ARITHMETIC = {"add", "iadd", "sub", "isub", "mul", "imul", "truediv", "neg", "lt", "le", "gt", "ge", "eq", "ne"}
_ARITHMETIC |= {"abs", "choose", "larger"}

_VECTORS_AT_ONCE = 4
_FLUSH_TO_ZERO = 0x8040  # results and operands
_in_line: set[object] = set()  # the functions that are written into their callers

declared_function, on_stack = cgutils.get_or_insert_function, cgutils.alloca_once_value


@cache
def _codegen() -> Any:
    assert cpu_target.target_context  # which gives LLVM the addresses of the mathematical functions
    return JITCPUCodegen("ddplang")


def target_machine() -> binding.TargetMachine:
    return _codegen()._tm


def pass_builder() -> binding.PassBuilder:
    return _codegen()._pass_builder()


def execution_engine() -> binding.ExecutionEngine:
    return _codegen()._engine._ee


@cache
def processor() -> object:
    """What machine code is made for. Numba's settings can make that plainer than the processor at hand."""
    return _codegen().magic_tuple()


# LLVM answers one call at a time. Numba would ask it these again and again, and wait while it makes machine code.
_blank = cache(lambda: cpu_target.target_context.create_module("blank"))


def _size_of(kind: ir.Type) -> int:
    """Only debugging information asks it of anything but a number, so there an upper bound will do."""
    if isinstance(kind, ir.Aggregate):
        return sum(max(_size_of(each), 8) for each in kind.elements)
    if isinstance(kind, ir.VectorType):
        return kind.count * _size_of(kind.element)
    return -(-kind.width // 8) if isinstance(kind, ir.IntType) else 4 if isinstance(kind, ir.FloatType) else 8


def _empty_module(name: str) -> ir.Module:
    module = ir.Module(name)
    module.triple, module.data_layout = _blank().triple, _blank().data_layout
    return module


@cache
def _operation(function: Callable[..., Any], args: tuple) -> tuple[Any, Any]:
    kind = cpu_target.typing_context.resolve_value_type(function)
    return kind, kind.get_call_type(cpu_target.typing_context, args, {})


class _Lower(lowering.Lower):
    def lower_binop(self, resty: Any, expr: Any, op: Any) -> Any:
        """Numba would infer the type of each operation afresh."""
        signature, context, builder = self.fndesc.calltypes[expr], self.context, self.builder
        pairs = zip((expr.lhs, expr.rhs), signature.args, strict=True)
        operands = [context.cast(builder, self.loadvar(each.name), self.typeof(each.name), to) for each, to in pairs]
        result = context.get_function(*_operation(op, signature.args))(builder, operands)
        return context.cast(builder, result, signature.return_type, resty)


class Lowered:
    """One function as LLVM's text, and all that it calls. To Numba it is a library of code."""

    _reload_init = ()
    create_ir_module = staticmethod(_empty_module)

    def __init__(
        self, function: Callable[..., Any], args: tuple, result: Any, options: Mapping[str, Any], is_rough: bool = False
    ) -> None:
        self.libraries: dict[Any, None] = {self: None}
        self._module: Any = None
        self.is_rough = is_rough
        flags: Any = compiler.Flags()
        cpu_target.options.parse_as_flags(flags, {"nopython": True, "_nrt": False, **options})
        with global_compiler_lock, ConfigStack().enter(flags):
            state = _typed(function, args, result, flags, is_rough)
            self.signature, context = state.return_type(*args), state.targetctx
            typed = state.func_ir, state.typemap, state.return_type, state.calltypes
            self.description = funcdesc.PythonFunctionDescriptor.from_specialized_function(
                *typed, mangler=context.mangler, inline=flags.forceinline, noalias=False, abi_tags=()
            )
            with context.push_code_library(self):
                (lower := _Lower(context, self, self.description, state.func_ir, {})).lower()
        for header, loop in analysis.compute_cfg_from_blocks(state.func_ir.blocks).loops().items():
            _hint(lower.function, lower.blkmap[header], is_rough and _has_series(state, loop.body))
        self._text = cgutils.normalize_ir_text(str(lower.module))

    @property
    def symbol(self) -> str:
        return self.description.mangled_name

    def add_ir_module(self, module: ir.Module) -> None:
        """Its text is taken once the loops have their hints."""

    def add_linking_library(self, library: Any) -> None:
        library._ensure_finalized()
        self.libraries[library] = None

    def _ensure_finalized(self) -> None:
        pass

    def _get_module_for_linking(self) -> binding.ModuleRef:
        if self._module is None:
            module = binding.parse_assembly(self._text)
            module.verify()
            function = module.get_function(self.symbol)
            function.linkage = "weak_odr"
            _simplify(function)
            self._module, self._text = module, ""
        return self._module

    def modules(self) -> list[binding.ModuleRef]:
        """Its own and those that it calls. They are shared, so they must be copied and not changed."""
        return [library._get_module_for_linking() for library in self.libraries]

    def as_c_function(self, name: str, failed: str) -> str:
        """The text of a caller that C can call. If an exception reaches it, it sets the integer called `failed`."""
        context, signature, module = cpu_target.target_context, self.signature, _empty_module(name)
        result, *args = map(context.get_value_type, (signature.return_type, *signature.args))
        caller = ir.Function(module, ir.FunctionType(result, args), name)
        builder = ir.IRBuilder(caller.append_basic_block())
        with _without_subnormals(builder) if self.is_rough else nullcontext():
            status, value = context.call_internal_no_propagate(builder, self.description, signature, caller.args)
        with builder.if_then(status.is_error, likely=False):
            builder.store(ir.IntType(64)(1), ir.GlobalVariable(module, ir.IntType(64), failed))
        builder.ret(value)
        return cgutils.normalize_ir_text(str(module))


@contextmanager
def _without_subnormals(builder: ir.IRBuilder) -> Iterator[None]:
    """They are common in single precision, and take many x86 processors a hundred times as long. So they become 0."""
    if not builder.module.triple.startswith("x86_64"):
        yield
        return
    word, shape = on_stack(builder, ir.IntType(32)(0)), ir.FunctionType(ir.VoidType(), [ir.IntType(32).as_pointer()])
    read, write = (declared_function(builder.module, shape, f"llvm.x86.sse.{verb}mxcsr") for verb in ("st", "ld"))
    builder.call(read, [word])
    usual = builder.load(word)
    builder.store(builder.or_(usual, usual.type(_FLUSH_TO_ZERO)), word)
    builder.call(write, [word])
    yield
    builder.store(usual, word)
    builder.call(write, [word])


def _hint(function: ir.Function, header: ir.Block, interleaves: bool) -> None:
    """Unrolling loops of unknown length would take a fifth of LLVM's time, and gain nothing.

    But in a loop of series each operation waits for the one before it, unless several vectors are under way at once.
    That makes the code longer to compile, which only the loops of long tables repay.
    """
    module = function.module
    hints = [[ir.MetaDataString(module, "llvm.loop.unroll.runtime.disable")]]
    if interleaves:
        hints += [[ir.MetaDataString(module, "llvm.loop.interleave.count"), ir.IntType(32)(_VECTORS_AT_ONCE)]]
    loop = module.add_metadata([ir.MetaDataString(module, header.name)])
    loop.operands = (loop, *map(module.add_metadata, hints))
    for block in function.blocks:
        if any(each is header for each in block.terminator.operands):
            block.terminator.set_metadata("llvm.loop", loop)


def _has_series(state: Any, labels: Iterable[int]) -> bool:
    calls = (call for label in labels for call in state.func_ir.blocks[label].find_exprs("call"))
    return any(getattr(state.typemap[call.func.name], "typing_key", None) in _in_line for call in calls)


def _simplify(function: binding.ValueRef) -> None:
    """Most of Numba's text stores and loads variables. That is cleared away once, and not in each caller."""
    passes = binding.create_new_function_pass_manager()
    passes.add_sroa_pass()
    passes.add_simplify_cfg_pass()
    passes.run(function, pass_builder())


@cache
def _typing_context(is_rough: bool) -> Any:
    """Numba's own, but it remembers the type of a call, which inference asks for again in every round.

    In a rough function, arithmetic on floats is in single precision, and so is a variable that may hold either kind.
    """
    usual, context = cpu_target.typing_context, copy(cpu_target.typing_context)

    @cache
    def remembered(called: Any, args: tuple) -> Any:
        found = usual.resolve_function_type(called, args, {})
        name = getattr(getattr(called, "typing_key", called), "__name__", "")
        if not (is_rough and found and name in _ARITHMETIC and any(isinstance(a, types.Float) for a in found.args)):
            return found
        return usual.resolve_function_type(called, tuple(map(_single, found.args)), {})

    def resolved(called: Any, args: Any, keywords: Any) -> Any:
        return usual.resolve_function_type(called, args, keywords) if keywords else remembered(called, tuple(args))

    context.resolve_function_type = resolved
    if is_rough:
        context.unify_pairs = lambda a, b: (_single if types.float32 in (a, b) else _same)(usual.unify_pairs(a, b))
    return context


def _single(kind: Any) -> Any:
    return types.float32 if kind == types.float64 else kind


def _same(kind: Any) -> Any:
    return kind


def _typed(function: Callable[..., Any], args: tuple, result: Any, flags: Any, is_rough: bool) -> Any:
    # An address in the code would be wrong in the next process that loads it.
    target = cpu_target.target_context.subtarget(allow_dynamic_globals=False, get_abi_sizeof=_size_of)
    state: Any = compiler.Compiler(cpu_target.typing_context, target, None, args, result, flags, {}).state
    state.typingctx, state.func_id = _typing_context(is_rough), bytecode.FunctionIdentity.from_function(function)
    state.func_ir = code = Interpreter(state.func_id).interpret(bytecode.ByteCode(state.func_id))
    for block in code.blocks.values():
        for assignment in block.find_insts(numba_ir.Assign):
            if isinstance(named := assignment.value, numba_ir.Global) and isinstance(named.value, type | type(min)):
                named.value = _IN_LINE.get(named.value, named.value)
    rewrite_registry.apply("before-inference", state)  # constant indices
    for block in code.blocks.values():
        for power in (each for each in block.find_exprs("binop") if each.fn is operator.pow):
            with suppress(errors.ConstantInferenceError):
                if isinstance(exponent := code.infer_constant(power.rhs), int) and exponent > 0:
                    power.fn = _WHOLE_POWER
    analysis.dead_branch_prune(code, args)
    ssa.reconstruct_ssa(code)
    code._definitions = ir_utils.build_definitions(code.blocks)
    typed_passes.NopythonTypeInference().run_pass(state)
    typed_passes.PreLowerStripPhis()._strip_phi_nodes(code)
    return state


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


def link(
    called: Callable[..., Any],
    body: Callable[..., Any],
    options: Mapping[str, Any],
    rough_body: Callable[..., Any] | None = None,
) -> Any:
    """Compiled code that names `called` runs `body`. With an argument in single precision it runs any `rough_body`."""
    if options.get("forceinline"):
        _in_line.add(called)

    @cache
    def lowered(args: tuple) -> Lowered:
        if rough_body and {types.float32, types.CPointer(types.float32)} & set(args):
            narrow = tuple(map(_single, args))
            return Lowered(rough_body, args, None, options, is_rough=True) if narrow == args else lowered(narrow)
        wide = tuple(types.float64 if kind == types.float32 else kind for kind in args)
        return Lowered(body, args, None, options) if wide == args else lowered(wide)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        context.add_linking_libs(lowered(signature.args).libraries)
        return context.call_internal(builder, lowered(signature.args).description, signature, values)

    return define(called, lambda args: lowered(args).signature, emit)


def define_attributes(owner: type, type_of: Callable[[Any, str], Any]) -> None:
    """`type_of` gives the type of an attribute of such an owner, or None if it has none of that name."""

    @infer_getattr
    class Attributes(AttributeTemplate):
        key = owner

        def generic_resolve(self, value: Any, name: str) -> Any:  # type: ignore[override]
            return type_of(value, name)


def _extreme(beats: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    def extreme() -> None:
        """`min` or `max` of numbers. As in Python, a NaN wins only if it comes first."""

    def signature_of(args: tuple) -> Any:
        kind = cpu_target.typing_context.unify_types(*args)
        return kind(*[kind] * len(args)) if len(args) > 1 and isinstance(kind, types.Number | types.Boolean) else None

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        compare, best = context.get_function(beats, types.boolean(*signature.args[:2])), values[0]
        for value in values[1:]:
            best = builder.select(compare(builder, (value, best)), value, best)
        return best

    define(extreme, signature_of, emit)
    return extreme


def _whole_number() -> Callable[..., Any]:
    def whole_number() -> None:
        """`int` of a number."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return context.cast(builder, values[0], signature.args[0], signature.return_type)

    define(whole_number, lambda args: (args[0] if isinstance(args[0], types.Integer) else types.int64)(*args), emit)
    return whole_number


def _whole_power() -> Callable[..., Any]:
    def whole_power() -> None:
        """A power with a written exponent, which LLVM turns into products. That of an integer must be under 2^53."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = signature.return_type if isinstance(signature.return_type, types.Float) else types.float64
        base, exponent = map(context.cast, [builder] * 2, values, signature.args, (kind, types.int32))
        shape = ir.FunctionType(base.type, [base.type, exponent.type])
        function = declared_function(builder.module, shape, f"llvm.powi.f{kind.bitwidth}.i32")
        return context.cast(builder, builder.call(function, [base, exponent]), kind, signature.return_type)

    define(whole_power, lambda args: (args[0] if isinstance(args[0], types.Float) else types.int64)(*args), emit)
    return whole_power


# Numba would compile each of these in full, for each type of argument and in every process.
_IN_LINE = {min: _extreme(operator.lt), max: _extreme(operator.gt), int: _whole_number()}
_WHOLE_POWER = _whole_power()
