"""Gathers variables into as few blocks as it can, and gives each of the rest its best rule."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from ddplang.ir.joint import GaussianProcess
from ddplang.ir.model import Variable
from ddplang.plan.factors import Posterior
from ddplang.plan.fields import carried_updates, gaussian_field
from ddplang.plan.linear import PartsOf, linear_block
from ddplang.plan.newton import expanded_parts, newton_block
from ddplang.plan.reads import Member, member_for, quadratic_parts
from ddplang.plan.rules import RULES
from ddplang.plan.update import Declined, Update

LINEAR, NEWTON, CARRIED = "normal block", "Newton block", "carried"


def plan_updates(
    variables: Sequence[Variable], posterior: Posterior, without: Collection[str], partners: Sequence[Update] = ()
) -> tuple[Update, ...]:
    fields = [each for each in variables if isinstance(each.law, GaussianProcess)]
    others = [each for each in variables if each not in fields]
    blocks, left = (
        ([], dict.fromkeys(others, "turned off"))
        if LINEAR in without
        else _gathered(others, posterior, quadratic_parts)
    )
    singly = {each: _best_rule(each, posterior, without, ((LINEAR, why),)) for each, why in left.items()}
    own = [
        *(gaussian_field(each, posterior, LINEAR not in without) for each in fields),
        *(_block_update(block, posterior, without) for block in blocks),
        *(singly.values() if NEWTON in without else _with_newton_blocks(singly, posterior)),
    ]
    return (*own, *(() if CARRIED in without else carried_updates(own, [*own, *partners], posterior)))


def _gathered(
    variables: Sequence[Variable], posterior: Posterior, parts_of: PartsOf
) -> tuple[list[list[Member]], dict[Variable, str]]:
    """The blocks whose factors `parts_of` can put in quadratic form, and why each other variable is in none."""

    def can_join(members: list[Member]) -> bool:
        try:
            linear_block(members, posterior, parts_of)
        except Declined:
            return False
        return True

    blocks: list[list[Member]] = []
    left = {}
    for variable in variables:
        if any(variable in member.variables for block in blocks for member in block):
            continue
        try:
            member = member_for(variable, posterior.program)
            linear_block([member], posterior, parts_of)
        except Declined as reason:
            left[variable] = str(reason)
            continue
        block = next((block for block in blocks if can_join([*block, member])), None)
        blocks.append([member]) if block is None else block.append(member)
    return blocks, left


def _with_newton_blocks(singly: dict[Variable, Update], posterior: Posterior) -> list[Update]:
    """A block costs about two slices, so it must stand for at least that many."""
    general = [
        each
        for each, update in singly.items()
        if update.kernel == "walk_cuts" or (update.kernel in ("slice_sample", "flip") and not update.extras)
    ]
    blocks, rest = [], dict(singly)
    gathered, _ = _gathered(general, posterior, expanded_parts)
    for members in gathered:
        inside = [each for each in singly if any(each in member.variables for member in members)]
        if len(inside) > 1 or not singly[inside[0]].together:
            blocks.append(_newton_update(members, {each: rest.pop(each) for each in inside}, posterior))
    return [*blocks, *rest.values()]


def _newton_update(members: list[Member], singly: Mapping[Variable, Update], posterior: Posterior) -> Update:
    """Where the whole block's proposals fail, those for a few coefficients at a time are tried before slices."""
    fallbacks: list[Update] = []
    for member in members:
        own = [update for variable, update in singly.items() if variable in member.variables]
        alone = newton_block([member], own, posterior) if member.axis and len(members) > 1 else None
        fallbacks += [alone] if alone and alone.has_window else own
    return newton_block(members, fallbacks, posterior)


def _block_update(members: list[Member], posterior: Posterior, without: Collection[str]) -> Update:
    """With the pieces that take its place where the data make its matrix too large."""
    block = linear_block(members, posterior)
    dense = [member for member in members if member.segment not in block.segments[: block.has_levels]]
    long = [member for member in dense if member.segment.parts[0].variable.domain and not member.segment.order]
    if len(members) > 1:
        groups = [[member] for member in long] + [[member for member in members if member not in long]] * bool(long)
        return replace(block, singly=tuple(_block_update(group, posterior, without) for group in groups if group))
    singly = tuple(_best_rule(variable, posterior, without) for variable in block.variables)
    if len(singly) == 1 and (singly[0].kernel == "independent_normals" or block.has_levels and singly[0].exact):
        return singly[0]
    return replace(block, singly=singly if long and not block.has_window else ())


def _best_rule(
    variable: Variable, posterior: Posterior, without: Collection[str], declined: tuple[tuple[str, str], ...] = ()
) -> Update:
    for name, rule in RULES.items():
        try:
            if name not in without:
                return replace(rule(variable, posterior), declined=declined)
        except Declined as reason:
            declined += ((name, str(reason)),)
    raise AssertionError("the slice rule takes every variable")
