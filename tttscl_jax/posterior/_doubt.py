"""How likely the model is to be wrong on this table, and the temperatures that this calls for.

If the model holds, the posterior is the coldest chains'. If it does not, the table is worth an unknown share of its
rows (Miller and Dunson, 2019), and each hotter chain has the posterior for one such share.
"""

import networkx as nx
import numpy as np
from jax.sharding import Mesh

from tttscl_jax.checks import Misfit, misfit_of, synthetic_rows_needed
from tttscl_jax.posterior._search import Search
from tttscl_jax.posterior._views import View
from tttscl_jax.runtime import host_rng, subkey
from tttscl_jax.scoring import source_of
from tttscl_jax.tables import same_step_share

_LEAST_DOUBT = 0.02  # it ranks the edges that the coldest chains put at 0 or 1, and moves none by more


def temperature_weights(doubt: float, count: int) -> np.ndarray:
    return doubt / count + (1 - doubt) * (np.arange(count) == 0)


def misfit_to(mesh: Mesh, key: np.ndarray, search: Search) -> Misfit:
    """Of tables from the best graph."""
    problem, best = search.problem, search.samples.best
    source = source_of(problem, search.scorer, best[None])
    count = -(-synthetic_rows_needed(problem.rows, problem.variables) // source.length)
    tables, _ = source.draw(mesh, host_rng(subkey(key, "tables")), np.zeros(count, int))
    synthetic = np.concatenate(tables)[:, : problem.variables]
    real = np.where(problem.is_observed, problem.x, np.nan)[: problem.rows, : problem.variables]
    # Where the score makes no claim about ties, its values are rounded as the real ones are.
    for j in np.flatnonzero(problem.is_ordered[: problem.variables] & ~search.scorer.is_ordered):
        values = np.unique(real[:, j][~np.isnan(real[:, j])])
        synthetic[:, j] = values[np.searchsorted((values[1:] + values[:-1]) / 2, synthetic[:, j])]
    return misfit_of(host_rng(key), real, synthetic, best[:, : problem.own])


def doubts_about(view: View, search: Search, misfit: Misfit) -> dict[str, float]:
    """Each rises from 0 to 1 between two values of its sign. A table that the model fits shows none of them."""
    data = view.data
    n, d = len(data.x), data.own
    own = np.s_[:d, :d]
    coldest = search.by_temperature[0][own]

    def ramp(value: float, harmless: float, damning: float) -> float:
        return float(np.clip((value - harmless) / (damning - harmless), 0, 1))

    # Errors in a cause's record let dependence leak past it, which shows as links that close loops.
    links = nx.Graph(coldest + coldest.T > 0.5)
    leaks = ramp(links.number_of_edges() - d + nx.number_connected_components(links), 0, 3)
    doubts = {
        "fit": ramp(misfit.overall, 2.5, 6.5),
        # A wrong model, or a hidden factor, buys its fit with edges.
        "density": ramp((coldest - search.prior.constraints.required[own]).sum() / d, 2.0, 2.8),
        "dependent_rows": 1.0 if view.is_innovations else ramp(view.inflation, 1, 2),
        "coarse_values": leaks * ramp(float(np.mean(data.is_ordered[:d])), 0, 0.4),
        # The evidence rests on approximations for many rows.
        "few_rows": ramp(n, 2 * d + 20, d + 10),
        # A subject's mean holds some of its future, which leaks into the lags (Nickell, 1981).
        "short_series": ramp(n / view.subject_steps**2, 2, 20) if view.subject_steps else 0.0,
        # A system that outruns its steps is seen as sums of its states, which no DAG need describe (Gong et al., 2017).
        "long_steps": ramp(same_step_share(data, search.by_temperature[0]), 0.5, 0.7),
    }
    return doubts | {"overall": max(1 - float(np.prod([1 - doubt for doubt in doubts.values()])), _LEAST_DOUBT)}
