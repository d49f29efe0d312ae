"""The rule for Dirichlet shares, which are kept as gamma draws."""

from __future__ import annotations

from ddplang.families.positive import Gamma
from ddplang.ir.categories import Runs, log_shares
from ddplang.ir.domains import Axis
from ddplang.ir.model import Variable
from ddplang.plan.factors import Posterior, as_terms
from ddplang.plan.update import Declined, Update, alone
from ddplang.symbolic.algebra import slopes
from ddplang.symbolic.expr import ONE, ZERO, walk


def dirichlet(variable: Variable, posterior: Posterior) -> Update:
    """Where all else that it enters is a sum of counts times the logs of its shares."""
    law, axis = variable.law, variable.domain
    if not (isinstance(law, Gamma) and law.rate is ONE and isinstance(axis, Axis)):
        raise Declined("its prior is not Dirichlet")
    logs, statements = log_shares(variable), []
    for factor in posterior.touching([variable]):
        if factor.prior_of is variable:
            numbers = law.finite.shape, axis.owner if isinstance(axis, Runs) else ZERO
            statements += [(factor, factor.add(3 * axis.index + k, each)) for k, each in enumerate(numbers, 1)]
            continue
        nodes = walk(factor.value, stop=lambda node: node.operator.binds == "index")
        counts = slopes(factor.value, [node for node in nodes if node.op == "item" and node.args[0] is logs])
        if counts is None or any(variable in each.sources("variable") for each in counts.values()):
            raise Declined(f"{factor} does not keep the Dirichlet form")
        statements += [(factor, factor.add(3 * read.args[1], n)) for read, n in counts.items() if read is not ONE]
    terms = as_terms(f"dirichlet_{variable.name}", "Each entry's count, concentration and column.", statements)
    return Update("dirichlet", "Dirichlet draw", "given the rest, it is Dirichlet", alone(variable), terms, exact=True)
