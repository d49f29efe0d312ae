"""What the joint test needs to know of masses by group."""

from __future__ import annotations

import numpy as np
from scipy.special import logsumexp

from ddplang.design.group_tree import group_tree
from ddplang.native.jit import Entry
from ddplang.sampler.masses.hierarchical import Hierarchical

_LOST = -25.0  # a log mass that rounding would spoil


@Entry
def _complete(masses: Hierarchical) -> None:
    """The groups share what their stored masses leave among the other sticks, and the rest."""
    groups = masses.groups
    for node in range(groups.roots, groups.nodes):
        if masses.has_urn and groups.log_rests[node] < _LOST:  # so small a rest has the tail of a power law
            groups.log_rests[node] = _LOST + np.log(masses.mix.chain.uniform()) / groups.shape(groups.log_rests, node)
        groups.share_out(node, masses.mix.chain.next_key(), groups.log_rests[node])


def put_in_groups(masses, components):
    """A redraw lists the sticks and reads the top. Then the groups get the masses of the prior draw."""
    mix, groups, log_rest = masses.mix, masses.groups, masses.log_rest
    vars(masses).setdefault("apart", (groups.leaves.copy(), masses.roots_of.copy(), masses.examples.copy()))
    groups.leaves[:], masses.roots_of[:], masses.examples[:] = masses.apart
    mix.units = mix.entries = len(masses.roots_of)
    mix.unit_of[: mix.units], mix.copies[: mix.units] = np.arange(mix.units), 1
    stored, roots, kept = np.arange(len(components)), groups.roots, components[:, -masses.kept_size :]
    stored = stored[groups.first : mix.used if mix.has_null and mix.count[mix.used - 1] else mix.in_play()]
    masses.redraw()
    if masses.has_urn:
        tail = np.arange(mix.heads, mix.used)
        mix.log_weight[tail], masses.log_rest, masses.top.log_rest = components[tail, 0], log_rest, log_rest
        groups.logs[tail, :roots] = components[tail, :1] + groups.log_tail_shares
        groups.log_rests[:roots] = log_rest + groups.log_tail_shares
    logs = kept[stored][:, groups.stored[roots:]]
    groups.logs[groups.first :, roots:], groups.draws[:] = np.nan, 0
    groups.logs[stored, roots:] = logs
    with np.errstate(all="ignore"):
        groups.log_rests[roots:] = np.log(np.maximum(-np.expm1(logsumexp(logs, axis=0)), 0))
    _complete(masses)


def leaves_of(masses):
    return masses.groups.leaves[: masses.mix.total] if isinstance(masses, Hierarchical) else np.zeros(masses.mix.total)


def merge_groups(masses, firsts):
    if isinstance(masses, Hierarchical):
        count = len(firsts)
        masses.groups.leaves[:count], masses.roots_of[:count] = masses.groups.leaves[firsts], masses.roots_of[firsts]
        masses.examples[masses.roots_of[:count]] = np.arange(count)


def group_statistics(problem, mixture, own, z):
    """`own` has each unit's component, by draw. Its mass in the unit's own groups, and in another."""
    if not mixture.levels:
        return {}
    units, found = problem.units[mixture.index], {}
    tree = group_tree(problem.design, mixture, units.rows[units.starts[:-1]])
    nodes, kept = tree.leaves, own[:, :, -(tree.stored.max() + 1) :]
    for level in reversed(mixture.levels):
        for name, chosen in (("own", nodes), ("another's", np.roll(nodes, 1))):
            masses = np.exp(kept[:, np.arange(len(nodes)), tree.stored[chosen]])
            found[f"mass in {name} {level.column.name}"] = np.round(masses, 4)  # sticks end within a tolerance
        nodes = tree.parents[nodes]
    return found
