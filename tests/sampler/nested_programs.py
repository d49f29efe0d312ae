"""Random programs of the joint test in which mixtures name each other. Each rewrites a program of one mixture."""

import random
import re
from dataclasses import dataclass

from programs import LOCATIONS, MASSES, REGRESSIONS, SCALES, UNOBSERVED, Case, _drawn

# The outer mixtures, and what each `<Kind>` stands for. `w` is constant within `u`.
OUTER = {
    "urn": ("mixture Kind per w { masses dirichlet(1.5) }", "Kind"),
    "units": ("K ~ Gamma(3, 3)\nmixture Kind per u { masses pitman_yor(0.3, K) }", "Kind"),
    "rows": ("mixture Kind { locations { k0 ~ Normal(0, 0.5) }; masses dirichlet(1) }", "Kind"),
    "own locations": ("mixture Kind per u { locations { k0 ~ Normal(0, 0.5) }; masses dirichlet(2) }", "Kind"),
    "finite": ("mixture Kind per u { masses ~ Dirichlet(1); components 3 }", "Kind"),
    "sticks": ("mixture Kind per u { locations { k0 ~ <real> }; masses logit_sticks(t, 1) }", "Kind"),
    "head": (
        "mixture Kind per u {\n  head { Usual { k0 = 0 }; masses ~ Dirichlet(1, 2) }\n"
        "  tail { locations { k0 ~ Normal(0, 0.5) }; masses dirichlet(1) }\n}",
        "Kind",
    ),
    "chain": (
        "mixture Top per w { masses dirichlet(1) }\nmixture Kind per u { masses { V(Top) ~ Beta(1, 1) } }",
        "Kind",
    ),
    "chain of rows": (
        "mixture Top per u { masses dirichlet(1) }\n"
        "mixture Kind { locations { k0(Top) ~ Normal(0, 0.5) }; masses { V(Top) ~ Beta(2, 1) } }",
        "Kind",
    ),
    "two outer": ("mixture Top per w { masses dirichlet(1) }\nmixture Kind per u { masses dirichlet(1) }", "Top, Kind"),
}
# The top-level statements, and the masses of the inner mixture.
NESTED_MASSES = {
    "by kind": ("", "masses { V(<Kind>) ~ Beta(1, 1) }"),
    "learnt by kind": ("M ~ Gamma(4, 4)", "masses { V(<Kind>) ~ Beta(1, M) }"),
    "own concentration": ("A(Kind) ~ Gamma(4, 4)", "masses { V(<Kind>) ~ Beta(1, A) }"),
    "changing by kind": ("", "masses { V(<Kind>) ~ Beta(1 + h / 2, 2) }"),
    "by kind and group": ("", "masses { V(<Kind>, w) ~ Beta(1, 1) }"),
    "shifted by kind": ("", "masses { a0 ~ Normal(0, 1); a1(<Kind>) ~ Normal(a0, 1); V = logistic(a1 + a0 * t) }"),
    "hidden": ("", "masses dirichlet(1.5); masses by Kind ~ DP(2)"),
    "learnt hidden": ("M ~ Gamma(4, 3); A ~ Gamma(3, 2)", "masses pitman_yor(0.2, M); masses by Kind ~ DP(A)"),
    "finite hidden": ("more ~ Poisson(2)", "masses ~ Dirichlet(1); components 1 + more; masses by Kind ~ DP(1)"),
    "tilted by kind": ("B(Kind) ~ Normal(0, 0.7)", "masses { a0 ~ Normal(0, 1); V = Phi(a0 + B) }"),
}
_PLAIN_MASSES = ["dirichlet", "learnt dirichlet", "logit", "random components", "cut with null"]
# Which of the inner mixture's locations differ between the kinds.
LOCATED = ("none", "all", "last", "all")
_LOCATIONS = [name for name in LOCATIONS | REGRESSIONS if name not in ("free link", "written out")]


def _by_kind(statements):
    return re.sub(
        r"(\w+)(?:\((.*?)\))? ~", lambda m: f"{m[1]}({', '.join(filter(None, ['<Kind>', m[2]]))}) ~", statements
    )


@dataclass(frozen=True)
class NestedCase(Case):
    outer: str
    masses: str
    located: str

    def __str__(self):
        return "-".join([super().__str__(), self.outer, self.masses, self.located]).replace(" ", "_")

    @property
    def source(self):
        text, (declared, kind) = super().source, OUTER[self.outer]
        own = (LOCATIONS | REGRESSIONS)[self.choices["locations"]][1].split("; ")
        names = [re.match(r"\w+", each)[0] for each in own]
        names = {"none": [], "last": names[-1:], "all": [*names, *["s"] * (self.choices["scale"] in SCALES)]}[
            self.located
        ]
        start, stop = re.search(r"locations \{(.*)\}", text).span(1)
        statements = text[start:stop].split(";")
        block = ";".join(_by_kind(each) if re.match(r" *(\w*)", each)[1] in names else each for each in statements)
        kernels = text[stop:]
        for name in names:
            kernels = re.sub(rf"\b{name}\([\w, ]*\)", name, kernels)
        if self.masses in NESTED_MASSES:
            top, masses = NESTED_MASSES[self.masses]
            declared, kernels = f"{declared}\n{top}", kernels.replace(MASSES["dirichlet"][1], masses)
        if "k0" in declared:
            declared += "\ndata y0: real\nkernel y0 ~ Normal(k0, 1)"
        text = f"{declared}\n{text[:start]}{block}{kernels}"
        return text.replace("<Kind>", kind).replace("<real>", "Laplace(0, 0.5)")


def nested_case(number):
    """Consecutive numbers take the outer mixtures in turn."""
    rng, outer = random.Random(number), list(OUTER)[number % len(OUTER)]
    masses = rng.choice([*NESTED_MASSES, "by kind", *rng.sample(_PLAIN_MASSES, 2)])
    located = rng.choice(LOCATED if masses in NESTED_MASSES else LOCATED[1:])
    units = rng.choice(["rows", "rows", "rows", "two mixtures", *["per"] * ("Kind per" in OUTER[outer][0])])
    choices = _drawn(rng) | {"units": units, "locations": rng.choice(_LOCATIONS + ["plain"] * 8), "other": "none"}
    choices |= {"masses": "dirichlet" if masses in NESTED_MASSES else masses}
    choices |= {"head": rng.choice(["none", "none", "none", "joint", "sticks"])}
    if rng.random() < 0.15:
        choices["unobserved"] = rng.choice([name for name, parts in UNOBSERVED.items() if "{per}" not in parts[1]])
    return NestedCase(number, choices, outer, masses, located)
