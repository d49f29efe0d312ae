"""What generated code reads: the values of a chain, and what the data settle."""

from __future__ import annotations

from ddplang.native.structs import Floats, Ints, Struct


class Field(Struct):
    """A Gaussian process. Its factors are kept until `version` says that its ranges or period have changed."""

    columns: int
    axes: int  # two for each column if it is periodic
    scale: float  # with `linear` and `quadratic`, as in `ddplang.families.covariances`
    linear: float
    quadratic: float
    knots: int
    size: int  # the knots, and then any new points
    points: list[Floats]
    embedded: list[Floats]
    point_count: int  # how many points the rows read, each from `taps` of the values
    taps: int
    neighbours: Ints
    weights: Floats
    parameters: Floats
    version: int
    factor: Floats
    log_determinant: float  # of the factor
    inverse: Floats
    inverse_version: int
    conditioned_version: int
    conditioned_sd: float
    cross: Floats  # correlations of each knot with the new points
    cross_version: int
    waves: Floats
    waves_key: int
    frequencies: Floats
    amplitudes: Floats
    tag: int
    work: Floats
    factorise: int
    complete: int
    distance: int


class Memory(Struct):
    """All that a generated routine can see."""

    values: Floats
    fixed: Floats  # constants, summaries and what follows from them
    offsets: Ints  # of each variable that has a domain
    sizes: Ints  # of each domain
    tables: list[list[Floats]]  # for each domain, the columns at its elements
    arrays: list[Floats]
    fields: list[Field]
    tiled: Ints  # the addresses of functions of a whole tile
    merged: int
    key: int
    draw_key: int  # the same throughout a stored draw
    coordinate: int  # which of a variable's numbers its slopes are asked in
    window_start: int  # the coefficients of a long block that are being updated
    window_size: int
