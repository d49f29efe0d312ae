"""The classical answers that stand beside the starters': EPA's BMDS, and Kaplan-Meier."""

import numpy as np
from calibration_truths import HORIZON, LANDMARKS, by_dose
from scipy import stats


def _pooled(table: dict[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each dose's totals. Litters are scaled down by their design effect, as Rao and Scott (1992) do."""
    doses, totals = np.unique(table["dose"]), []
    for dose in doses:
        events, trials = (table[name][table["dose"] == dose] for name in ("events", "trials"))
        risk, effect = events.sum() / trials.sum(), 1.0
        if len(events) > 1 and 0 < risk < 1:
            variance = np.sum((events - risk * trials) ** 2) * len(events) / (len(events) - 1)
            effect = max(1.0, variance / (trials.sum() * risk * (1 - risk)))
        totals.append((trials.sum() / effect, events.sum() / effect))
    return doses, *np.transpose(totals)


def bmds_lower_bound(table: dict[str, np.ndarray]) -> float:
    """Counts get its Bayesian model average. It has none for measurements, which get the model that it recommends.

    NaN where it gives no bound.
    """
    import pybmds

    if "events" in table:
        doses, trials, events = (each.tolist() for each in _pooled(table))
        session = pybmds.Session(dataset=pybmds.DichotomousDataset(doses=doses, ns=trials, incidences=events))
        session.add_default_bayesian_models()
        session.execute()
        bound = session.model_average.results.bmdl
    else:
        figures = {name: each.tolist() for name, each in (table if "sd" in table else by_dose(table)).items()}
        dataset = pybmds.ContinuousDataset(*(figures[name] for name in ("dose", "n", "mean", "sd")))
        for variance in (pybmds.ContinuousDistType.normal, pybmds.ContinuousDistType.normal_ncv):
            session = pybmds.Session(dataset=dataset)
            session.add_default_models({"disttype": variance})
            session.execute_and_recommend()
            if session.recommended_model:
                break
        bound = session.recommended_model.results.bmdl if session.recommended_model else np.nan
    return float(bound) if bound > 0 else np.nan


def kaplan_meier_intervals(table: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The 95% intervals of each arm's risks (log-log) and restricted mean (Greenwood), with the two ends first."""
    risks, means = [], []
    for arm in (0, 1):
        time, event = (table[name][table["group"] == arm] for name in ("time", "event"))
        steps, failed = np.unique(time[event & (time <= HORIZON)], return_counts=True)
        at_risk = (time >= steps[:, None]).sum(1)
        left, terms = np.cumprod(1 - failed / at_risk), failed / (at_risk * np.maximum(at_risk - failed, 1))
        place = np.searchsorted(steps, LANDMARKS, "right")
        survival, variance = np.append(1, left)[place], np.append(0, np.cumsum(terms))[place]
        sides = stats.norm.ppf([[0.025], [0.975]])
        with np.errstate(all="ignore"):
            risks.append(np.nan_to_num(1 - survival ** np.exp(-sides * np.sqrt(variance) / np.log(survival))))
        areas = np.cumsum((left * np.diff(np.append(steps, HORIZON)))[::-1])[::-1]
        mean = np.append(steps, HORIZON)[0] + np.append(areas, 0)[0]
        means.append(mean + sides[:, 0] * np.sqrt(np.sum(areas**2 * terms)))
    return {"risks": np.stack(risks, axis=1), "means": np.stack(means, axis=1)}
