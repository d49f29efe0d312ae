"""Builds the updates of a Gaussian process, which depend on how the data have it kept."""

from __future__ import annotations

from typing import Any

import numpy as np

from ddplang.families.base import Distribution
from ddplang.ir.domains import Points
from ddplang.ir.model import Variable
from ddplang.native.neighbours import NeighbourField
from ddplang.plan import update as planned
from ddplang.sampler.engine import Engine
from ddplang.sampler.updates.field import DenseUpdate
from ddplang.sampler.updates.neighbour_field import NeighbourUpdate
from ddplang.sampler.updates.transport import MOST_NUMBERS, Transport
from ddplang.sampler.updates.update import Update
from ddplang.sampler.updates.whitened import Whitened, whitened


def field_update(engine: Engine, update: planned.Update, common: dict[str, Any]) -> Update:
    """Of the process itself, or of what carries it along."""
    if update.kernel == "whitened":
        return Whitened(**common, apply=whitened.address)
    if update.kernel == "transport":
        return _transport(engine, update, common)
    domain = update.variables[0].domain
    assert isinstance(domain, Points)
    kept = engine.chain.memory.fields[engine.module.inputs.fields.index(domain)]
    if isinstance(kept, NeighbourField):
        return NeighbourUpdate(kept, **common, exact=update.exact)
    return DenseUpdate(kept, **common, exact=update.exact)


def _transport(engine: Engine, update: planned.Update, common: dict[str, Any]) -> Transport:
    """Of as many of its numbers as there is room for, from the shortest variables first."""
    variables = sorted(update.variables, key=engine.places.length.__getitem__)
    places = np.concatenate([engine.places.of(each) for each in variables]).astype(np.int64)[:MOST_NUMBERS]
    lengths = [engine.places.length[each] for each in variables]
    bounds = np.repeat([_stored_bounds(engine, each) for each in variables], lengths, axis=0)[:MOST_NUMBERS]
    return Transport(bounds, **common | {"size": len(places), "places": places, "widths": np.ones(1)})


def _stored_bounds(engine: Engine, variable: Variable) -> np.ndarray:
    """Those that are the same fixed number for all its entries."""
    assert isinstance(variable.law, Distribution)
    ends = np.array([engine.design.number(each) for each in variable.law.bounds], float)
    with np.errstate(all="ignore"):
        stored = {"identity": ends, "log": np.log(ends), "logit": np.log(ends / (1 - ends))}[variable.scale]
    return np.where(np.isnan(stored), [-np.inf, np.inf], stored)
