"""Distances on the globe, and slips in coordinates."""

import numpy as np
import pytest

import ddplang
from ddplang.design.bind import bind, check_design
from ddplang.design.reading import read_columns
from ddplang.families.covariances import EARTH_RADIUS
from ddplang.plots.maps import _unbroken

IRELAND = {"u": [-10, -6, -8], "v": [52, 53, 55], "t": [1, 2, 3], "y": [0.1, 0.2, 0.3]}


def source(covariance, inputs="u, v"):
    return f"data u, v, t, y: real; f({inputs}) ~ GP({covariance}); kernel y ~ Normal(f + t + v, 1)"


def program_of(covariance='Matern12(1, 100, distance = "km")', inputs="u, v"):
    return ddplang.compile(source(covariance, inputs)).program


def ask(program, table, **sites):
    sites["t"] = [1] * len(sites["u"])
    design = bind(program, table)
    check_design(design.at(read_columns(program, sites, program.columns[:3])), ())


@pytest.mark.parametrize("ranges", ["[100, 2]", "[100, 100, 2]"])
def test_distance_is_the_chord_of_the_haversine_formula(ranges):
    domain = program_of(f'Matern12(1, {ranges}, distance = "km")', "u, v, t").variables[0].domain
    sites = np.array([[179.9, 10, 0], [-179.9, 10, 0], [0, 89.9, 1], [180, 89.9, 1], [350, -90, 3], [20, -90, 3]])
    embedded = domain.correlation.embedded(sites, np.array([each.value for each in domain.ranges]), 1)
    lon, lat = np.radians(sites[:, :2].T)
    haversine = np.sin((lat[:, None] - lat) / 2) ** 2
    haversine += np.outer(np.cos(lat), np.cos(lat)) * np.sin((lon[:, None] - lon) / 2) ** 2
    expected = np.hypot(2 * EARTH_RADIUS * haversine**0.5 / 100, (sites[:, None, 2] - sites[:, 2]) / 2)
    np.testing.assert_allclose(np.linalg.norm(embedded[:, None] - embedded, axis=-1), expected, atol=1e-9)


@pytest.mark.parametrize(
    ("covariance", "inputs", "message"),
    [
        ('Matern12(1, 9, distance = "miles")', "u, v", "kind of distance"),
        ('Matern12(1, 9, distance = "km")', "u", "two columns"),
        ('Matern12(1, [9, 8], distance = "km")', "u, v", "different ranges"),
        ('Periodic(1, 9, 2, distance = "km")', "u, v", "left to be periodic"),
    ],
)
def test_distances_that_mean_nothing_are_refused(covariance, inputs, message):
    with pytest.raises(ddplang.ModelError, match=message):
        program_of(covariance, inputs)


def test_swapped_and_projected_columns_are_refused():
    table = IRELAND | {"decimalLatitude": IRELAND["v"], "LONG": IRELAND["u"]}
    bind(program_of(), table, renamed={"u": "LONG", "v": "decimalLatitude"})
    with pytest.raises(ddplang.DataError, match="`decimalLatitude`, which names a latitude"):
        bind(program_of(), table, renamed={"v": "LONG", "u": "decimalLatitude"})
    with pytest.raises(ddplang.DataError, match="`v` is 150 on row 2, which no latitude is"):
        bind(program_of(), IRELAND | {"v": [1, 150, 2]})


@pytest.mark.parametrize(
    ("distance", "scale", "codes"), [("", 1, ["planar-degrees"]), ("", 1000, []), (', distance = "euclidean"', 1, [])]
)
def test_degrees_on_a_plane_are_noticed(distance, scale, codes):
    text = source(f"Matern12(1, 2{distance})").replace(
        "u, v, t, y", 'u: real from "lng"; data v: real from "Lat"; data t, y'
    )
    table = IRELAND | {"lng": scale * np.array(IRELAND["u"]), "Lat": scale * np.array(IRELAND["v"])}
    assert [each.code for each in ddplang.check(text, table)] == codes


def test_sites_far_from_the_survey_are_refused():
    flat = program_of("Matern12(1, 2)")
    ask(flat, IRELAND, u=[-8000, 20], v=[53000, 60])
    with pytest.raises(ddplang.DataError, match="times the survey's extent"):
        ask(flat, IRELAND, u=[-8000, -7000], v=[53000, 54000])
    wide = IRELAND | {"u": [-10, 30, 5], "v": [40, 45, 65]}
    ask(program_of(), wide, u=[8, 368 - 720, -100], v=[50, 50, 40])
    with pytest.raises(ddplang.DataError, match="swap the two columns"):
        ask(program_of(), wide | {"v": [70, 75, 85]}, u=[75], v=[0])
    with pytest.raises(ddplang.DataError, match="not radians"):
        ask(program_of(), wide | {"u": [140, 180, 155]}, u=np.radians([150, 160]), v=np.radians([45, 50]))


@pytest.mark.parametrize(
    ("longitudes", "drawn"), [([178, -179], [178, 181]), ([355, 3], [-5, 3]), ([-120, -70], [-120, -70])]
)
def test_a_map_is_in_one_piece(longitudes, drawn):
    np.testing.assert_allclose(_unbroken(np.array(longitudes, float)), drawn)
