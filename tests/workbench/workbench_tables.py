"""Simulated tables, with headers of a user's own, for each starter model."""

import numpy as np

from ddplang.posterior.results import Table

SHORT = {"draws": 60, "warmup": 60, "chains": 2, "thin": 1, "seed": 1}
SHORT_FLAGS = [word for name, value in SHORT.items() for word in (f"--{name}", str(value))]


def _tables():
    rng = np.random.default_rng(0)
    size = 90
    arm, dose = np.repeat([0, 5, 50], size // 3), rng.uniform(0, 200, size).round(1)
    two_modes = np.concatenate([rng.normal(1000, 10, 60), rng.normal(1200, 10, 30)])
    litter, life = rng.integers(5, 15, size), rng.lognormal(4 + (arm > 0), 0.6)
    east, north = (np.tile(each, 10) for each in rng.uniform(0, 100, (2, 9)))
    return {
        "density": {"y": ("Mass (g)", two_modes)},
        "head-tail": {"y": ("Mass (g)", np.append(rng.normal(1000, 10, 85), [1200, 1210, 1190, 1205, 1195]))},
        "ordered-groups": {"y": ("Weight", rng.normal(20 + 6 * (arm == 50), 1)), "group": ("Arm", arm)},
        "dose-response": {"y": ("Weight", rng.normal(20 + 0.05 * dose, 1)), "dose": ("mg/kg", dose)},
        "regression": {"y": ("Weight", rng.normal(20 + 0.05 * dose, 1)), "x": ("mg/kg", dose)},
        "binomial": {
            "events": ("Dead", rng.binomial(litter, 0.1 + arm / 100)),
            "trials": ("Pups", litter),
            "dose": ("mg/kg", arm),
        },
        "survival": {
            "time": ("Days", np.minimum(life, 200)),
            "event": ("Died", np.where(life < 200, "yes", "no")),
            "group": ("Arm", np.where(arm > 0, "drug", "placebo")),
        },
        "spatial": {
            "y": ("Ozone", rng.normal(east / 10, 0.3) + np.repeat(rng.normal(0, 1, 10), 9)),
            "east": ("E km", east),
            "north": ("N km", north),
            "replicate": ("Day", np.repeat([f"day {k}" for k in range(10)], 9)),
        },
    }


TABLES = _tables()


def table(template):
    return dict(TABLES[template].values())


def headers(template):
    return {name: header for name, (header, _) in TABLES[template].items()}


def column_flags(template):
    return [word for name, header in headers(template).items() for word in ("--column", f"{name}={header}")]


def write_csv(path, columns):
    Table.from_columns(columns).to_csv(path)
    return str(path)


def same_draws(first, second):
    a, b = first.fitted.samples, second.fitted.samples
    pairs = zip((a.trace, a.keys, *a.components), (b.trace, b.keys, *b.components), strict=True)
    return all(np.array_equal(x, y, equal_nan=True) for x, y in pairs)
