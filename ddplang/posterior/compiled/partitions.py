"""The inner loops of the search for a partition. `clusters` numbers the cluster of each unit in each draw."""

from __future__ import annotations

from ddplang.native.jit import Entry, shifted, stack
from ddplang.native.matrices import fill
from ddplang.native.structs import Floats, Ints, Struct


class Search(Struct):
    clusters: Ints  # unit after unit
    units: int
    draws: int
    partition: Ints
    room: int  # for the partition's clusters
    sizes: Ints
    overlaps: Ints  # how many units each cluster of each draw shares with each cluster of the partition
    gain: Floats  # of the cost of a cluster, from each size to the next
    gains: Floats  # of each overlap


@Entry
def count_overlaps(search: Search) -> float:
    overlaps, room = search.overlaps, search.room
    for unit in range(search.units):
        own, clusters = search.partition[unit], shifted(search.clusters, unit * search.draws)
        for draw in range(search.draws):
            overlaps[clusters[draw] * room + own] += 1
    return 0.0


@Entry
def move_units(search: Search) -> float:
    """Puts each unit in turn where the loss is least. Gives how many moved."""
    overlaps, sizes, gain, gains, room = search.overlaps, search.sizes, search.gain, search.gains, search.room
    shared, moved = stack(room), 0.0
    for unit in range(search.units):
        old, clusters, staying = search.partition[unit], shifted(search.clusters, unit * search.draws), 0.0
        fill(shared, room, 0.0)
        for draw in range(search.draws):
            row = shifted(gains, clusters[draw] * room)
            staying += gain[overlaps[clusters[draw] * room + old] - 1]
            for k in range(room):
                shared[k] += row[k]
        new, least = old, gain[sizes[old] - 1] - 2 * staying / search.draws - 1e-9
        for k in range(room):
            cost = gain[sizes[k]] - 2 * shared[k] / search.draws
            if k != old and cost < least:
                new, least = k, cost
        if new != old:
            for cluster, change in ((old, -1), (new, 1)):
                sizes[cluster] += change
                for draw in range(search.draws):
                    place = clusters[draw] * room + cluster
                    overlaps[place] += change
                    gains[place] = gain[overlaps[place]]
            search.partition[unit], moved = new, moved + 1
    return moved
