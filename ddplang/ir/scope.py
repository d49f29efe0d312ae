"""Names, resolved on demand so that statements may come in any order."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from ddplang.diagnostics import Diagnostic, ModelError, Span, model_error, suggestion
from ddplang.families.own import OwnFamily
from ddplang.ir.combinations import Combination
from ddplang.ir.model import Drawn, Latent, Process, Quantity, Requirement, Variable
from ddplang.symbolic.arrays import Matrix
from ddplang.symbolic.expr import ONE, Expr
from ddplang.symbolic.interval import Interval
from ddplang.symbolic.loops import Along
from ddplang.syntax import tree

MAX_NAMES = 2_000
MAX_OPERATIONS = 50_000
MAX_FINDINGS = 50

# Names from other languages, where the nearest known name would mislead: `inv_logit` is not `logit`.
_FOREIGN = {
    **dict.fromkeys(("inv_logit", "invlogit", "ilogit", "expit", "plogis", "sigmoid"), "write `logistic`"),
    **dict.fromkeys(("true", "false", "TRUE", "FALSE"), "a flag is 1 or 0, and is itself a condition: `if f then`"),
    "dnorm": "write `Normal(mean, sd)`, or as in BUGS `Normal(mean, precision = tau)`",
    "ifelse": "write `if c then a else b`",
    "pow": "write a power with `^`",
    "pnorm": "write `Phi`",
    "log10": "write `log(x) / log(10)`",
    "log2": "write `log(x) / log(2)`",
    "expm1": "write `exp(x) - 1`",
    "h": "`h`, the index of a stick, exists only inside `masses`",
}


class TooLarge(ModelError):
    """Ends lowering at once, where other faults let it go on."""


@dataclass(frozen=True)
class Ambiguous:
    """A location that several mixtures declare."""

    owners: tuple[str, ...]


@dataclass(frozen=True)
class Choice:
    """A location of a mixture with a head: what it is in each kind of component."""

    kind: Expr
    options: tuple[Any, ...]


@dataclass
class Collector:
    """What lowering has made and found so far."""

    variables: list[Variable] = field(default_factory=list)
    drawn: list[Drawn] = field(default_factory=list)
    processes: list[Process] = field(default_factory=list)
    latents: list[Latent] = field(default_factory=list)
    quantities: list[Quantity] = field(default_factory=list)
    requirements: list[Requirement] = field(default_factory=list)
    findings: list[Diagnostic] = field(default_factory=list)
    entries: list[Entry] = field(default_factory=list)
    resolving: list[Entry] = field(default_factory=list)
    namespaces: dict[str, dict[str, Entry]] = field(default_factory=dict)
    families: dict[str, Entry] = field(default_factory=dict)  # the user's own
    own_families: list[tuple[OwnFamily, Span]] = field(default_factory=list)  # each use of one
    responses: set[str] = field(default_factory=set)  # known before any kernel is lowered
    combinations: dict[tuple[frozenset[int], int | None], Combination] = field(default_factory=dict)
    mixture_count: int = 0
    names: int = 0
    operations: int = 0

    def count(self, span: Span, names: int = 0, operations: int = 0) -> None:
        self.names += names
        self.operations += operations
        if self.names > MAX_NAMES or self.operations > MAX_OPERATIONS:
            size = f"{MAX_NAMES:,} names" if self.names > MAX_NAMES else f"{MAX_OPERATIONS:,} operations"
            note = "each use of a def and each entry of a vector counts, and all become compiled code"
            mend = "let a process such as `effect(group) ~ ...` stand for many similar parameters"
            raise TooLarge(Diagnostic("limit", f"the model has more than {size}", span, note, mend))

    @contextmanager
    def recording_errors(self) -> Iterator[None]:
        try:
            yield
        except TooLarge:
            raise
        except ModelError as error:
            self.findings += error.diagnostics
            if len(self.findings) >= MAX_FINDINGS:
                raise TooLarge(*self.findings[:MAX_FINDINGS]) from None


@dataclass(eq=False)
class Entry:
    name: tree.Name
    compute: Callable[[], Any]
    collector: Collector
    is_process: bool = False
    binding: Any = None
    failed: bool = False
    is_read: bool = False

    def resolve(self) -> Any:
        stack = self.collector.resolving
        if self.failed:
            raise ModelError  # reported once already
        if self in stack:
            names = [entry.name.text for entry in stack[stack.index(self) :]]
            circle = " -> ".join(f"`{name}`" for name in [*dict.fromkeys(names), names[0]])
            note = "each must be drawn or worked out after everything that it uses"
            mend = "make one of them independent of the others"
            raise model_error("circular", f"a definition is circular: {circle}", self.name.span, note, mend)
        if self.binding is None:
            stack.append(self)
            try:
                self.binding = self.compute()
            finally:
                self.failed = self.binding is None
                stack.pop()
        return self.binding


@dataclass(frozen=True, eq=False)
class Scope:
    """Where a declaration stands. Inside a library def, findings point at its `call_site`."""

    collector: Collector
    entries: dict[str, Entry] = field(default_factory=dict)
    quantities: list[Quantity] = field(default_factory=list)  # those of its declarations that do not vary by row
    parent: Scope | None = None
    mixture: int | None = None
    combination: Combination | None = None  # which then owns the draws, in place of the mixture
    in_masses: bool = False
    prefix: str = ""
    call_site: Span | None = None
    guard: Expr = ONE
    entry: Expr | None = None  # the index at which a vector is read where a single number is wanted

    def child(self, **changes: Any) -> Scope:
        fresh: dict[str, Any] = {"entries": {}, "quantities": [], "parent": self}
        return replace(self, **fresh | changes)

    def assuming(self, condition: Expr) -> Scope:
        return replace(self, guard=self.guard * condition)

    def by_entry(self, index: Expr | None) -> Scope:
        return self if index is self.entry else replace(self, entry=index)

    def declare(
        self, name: tree.Name, compute: Callable[[], Any], is_process: bool = False, checked: bool = True
    ) -> None:
        """With `checked`, the entry is resolved, and its faults found, even if nothing uses it."""
        self.collector.count(name.span, names=1)
        if earlier := self.entries.get(name.text):
            self.collector.findings += duplicate(name, earlier.name, self.call_site).diagnostics
            return
        self.entries[name.text] = Entry(name, compute, self.collector, is_process)
        if checked:
            self.collector.entries.append(self.entries[name.text])

    def find(self, name: str) -> Entry | None:
        return self.entries.get(name) or (self.parent.find(name) if self.parent else None)

    def names(self) -> list[str]:
        return [*self.entries, *(self.parent.names() if self.parent else [])]

    def process_names(self) -> list[str]:
        return [name for name in self.names() if (entry := self.find(name)) and entry.is_process]

    def blame(self, span: Span) -> Span:
        return self.call_site or span

    def require(
        self, subject: Expr | Matrix, domain: Interval | None, what: str, span: Span, code: str = "support"
    ) -> None:
        masses_of = self.mixture if self.in_masses else None
        requirement = Requirement(subject, domain, what, self.blame(span), self.guard, code, masses_of)
        self.collector.requirements.append(requirement)

    def type_error(self, message: str, node: tree.Node, note: str, help: str) -> ModelError:
        return model_error("type", message, self.blame(node.span), note, help)

    def lookup(self, reference: tree.Name | tree.Member, builtins: Sequence[str] = ()) -> Any:
        if isinstance(reference, tree.Member):
            visible = self.collector.namespaces if self.find(reference.owner.text) else {}
            if (members := visible.get(reference.owner.text)) is None:
                raise unknown(reference.owner, "mixture or head component", list(visible))
            if entry := members.get(reference.name.text):
                return entry.resolve()
            raise unknown(reference.name, f"location of `{reference.owner.text}`", list(members))
        if entry := self.find(reference.text):
            entry.is_read = True
            if isinstance(binding := entry.resolve(), Ambiguous):
                mend = "write " + " or ".join(f"`{owner}.{reference.text}`" for owner in binding.owners)
                message = f"several mixtures have a location `{reference.text}`"
                raise self.type_error(message, reference, "the name alone does not say which is meant", mend)
            if is_mixed(binding):
                note, mend = "its columns may be groups, which are not numbers", "declare it with one type"
                raise self.type_error(
                    f"`{reference.text}` is `mixed`, so only `Linear` can read it", reference, note, mend
                )
            return binding
        raise unknown(reference, "name", [*self.names(), *builtins])


def is_mixed(binding: object) -> bool:
    """Whether it is a set of columns whose types the data settle."""
    leaf = binding.entry if isinstance(binding, Along) else None
    return isinstance(leaf, Expr) and leaf.op == "column" and leaf.data.type == "mixed"


def unknown(name: tree.Name, what: str, known: Sequence[str]) -> ModelError:
    if what == "name":
        mend = f"declare it with `data {name.text}: real`, `{name.text} ~ ...` or `{name.text} = ...`"
    else:
        mend = "choose from " + ", ".join(known) if known else "declare it first"
    note = "names are case-sensitive" + ", and those of a masses block or a def are private to it" * (what == "name")
    mend = _FOREIGN.get(name.text) or suggestion(name.text, known) or mend
    return model_error("unknown-name", f"unknown {what} `{name.text}`", name.span, note, mend)


def duplicate(
    name: tree.Name, earlier: tree.Name, call_site: Span | None = None, mend: str = "rename one of them"
) -> ModelError:
    where = f"line {earlier.span.line}"
    if earlier.span.source is not (call_site or name.span).source:
        where += f" of {earlier.span.source.name}"
    message, note = f"`{name.text}` is declared twice", f"it is also declared on {where}"
    return model_error("duplicate-name", message, call_site or name.span, note, mend)
