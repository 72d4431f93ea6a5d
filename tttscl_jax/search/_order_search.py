"""The default search: choose candidates, score their subsets, and run tempered chains over orders and then DAGs."""

import numpy as np
from scipy.special import expit

from tttscl_jax.graphs import POSTERIOR_DRAWS, causal_orders
from tttscl_jax.runtime import Job, host_rng, pad_to, subkey
from tttscl_jax.scoring import Scorer
from tttscl_jax.search._candidates import choose_candidates
from tttscl_jax.search._chains import DRAWS
from tttscl_jax.search._graph_chains import GraphChains, run_graph_chains
from tttscl_jax.search._ladders import TEMPERATURES, Ladder, Ladders, edge_probabilities, make_ladder, run_ladders
from tttscl_jax.search._posterior import Budget, Corpus, Posterior, diagnose, distinct
from tttscl_jax.search._prior import GraphPrior
from tttscl_jax.search._subsets import bit_matrix, per_candidate, to_matrix
from tttscl_jax.search._table import ParentTable, score_table

_IDLE_PARENT_COST = 4.0  # nats: about what a parent that explains nothing loses
_RAREST_PAIR = 0.05
_QUENCH = 100  # how much colder the search for the best graph is
_QUENCH_SWEEPS = 12
_PRECEDENCE_DRAWS = 256  # idle parents are improbable anyway, so this many orders place them well enough


def order_search(
    job: Job, key: np.ndarray, scorer: Scorer, prior: GraphPrior, seed: np.ndarray, budget: Budget
) -> tuple[Posterior, Corpus]:
    rng = host_rng(key)
    ladder = make_ladder(scorer.views, budget.temperature)
    ladders = -(-budget.chains // len(TEMPERATURES))
    slots = int(min(max(budget.candidates, prior.constraints.required.sum(0).max()), scorer.width - 1))

    # The hottest rung ignores the seed, for variety.
    starts = [prior.constraints.required if t == ladder.temperatures.max() else seed for t in ladder.temperatures]
    positions = np.stack([random_positions(rng, start[: scorer.own, : scorer.own], ladders) for start in starts], 1)
    with job.stage("candidates"):
        candidates, positions = choose_candidates(job, key, scorer, prior, positions, slots, budget)
    with job.stage("scoring"):
        table = score_table(job, scorer, prior, candidates, max(slots, candidates.shape[1]))
    with job.stage("chains"):
        run = run_ladders(job, "chains", subkey(key, "chains"), table, positions, ladder, -(-budget.sweeps // 3))
        best = _best_graph(job, subkey(key, "best"), table, ladder, run, min(_QUENCH_SWEEPS, budget.sweeps))
        chains = _graph_chains(job, subkey(key, "graphs"), table, ladder, run, -(-budget.sweeps // 2))

    subsets = chains.subsets[:, :, ladder.counted]
    shares = chains.shares[:, ladder.counted]
    halves = [to_matrix(candidates, half.mean(0), table.variables) for half in (shares[::2], shares[1 % ladders :: 2])]
    rungs = np.mean(halves, 0)
    rungs += _idle_parents(table, prior, ladder, run) * (1 - rungs.mT)
    diagnostics = diagnose(chains.acceptance, chains.log_density[..., 0], [half[0] for half in halves])
    diagnostics["candidates"] = candidates.shape[1]
    diagnostics["temperatures"] = ladder.temperatures.astype(float).round(3).tolist()

    def graphs(rungs: np.ndarray) -> np.ndarray:
        drawn = subsets[rng.integers(ladders, size=len(rungs)), rng.integers(DRAWS, size=len(rungs)), rungs]
        return table.graphs(drawn)

    # From every rung in turn, so that training sees the doubts of each.
    varied = graphs(np.arange(budget.kept_graphs) % len(ladder.counted))
    corpus = distinct(np.concatenate([best[None], varied]), budget.kept_graphs)
    return Posterior(graphs(np.zeros(POSTERIOR_DRAWS, int)), best, rungs, diagnostics), corpus


def random_positions(rng: np.random.Generator, dag: np.ndarray, count: int) -> np.ndarray:
    """`[count, d]`: each variable's place in random orders that agree with the DAG."""
    times = rng.random((count, len(dag)))
    for child in causal_orders(dag[None])[0]:
        if dag[:, child].any():
            times[:, child] += times[:, dag[:, child]].max(1)
    return np.argsort(np.argsort(times)).astype(np.int32)


def _best_graph(job: Job, key: np.ndarray, table: ParentTable, ladder: Ladder, run: Ladders, sweeps: int) -> np.ndarray:
    """Cools the chains until each order stands for its best graph, and takes the best of those."""
    by_heat = np.argsort(ladder.temperatures)
    frozen = Ladder(ladder.temperatures[by_heat] / _QUENCH, np.ones_like(ladder.has_view), ladder.counted)
    table = table._replace(log_prior=table.log_prior * _QUENCH)
    start = np.take_along_axis(run.positions, run.log_density.argmax(1)[:, None, :, None], 1)[:, 0, by_heat]
    quenched = run_ladders(job, "best", key, table, start, frozen, sweeps)
    chain, draw = np.unravel_index(quenched.log_density[..., 0].argmax(), quenched.log_density.shape[:2])
    subsets = _within(quenched.log_weights[0], quenched.earlier[chain, draw, 0]).argmax(1)
    return table.graphs(subsets)


def _graph_chains(
    job: Job, key: np.ndarray, table: ParentTable, ladder: Ladder, run: Ladders, sweeps: int
) -> GraphChains:
    """Order chains cross between modes quickly, but favour graphs that fit many orders. These go on from their ends."""
    # Any fixed choice of pairs is valid. Those that some rung links are the ones worth moving.
    links = edge_probabilities(table, run, ladder.counted, slice(None)).max(0)
    pair_weights = per_candidate(table.candidates, links + links.T) + _RAREST_PAIR
    return run_graph_chains(job, key, run.target, table.candidates, pair_weights, run.earlier[:, -1], sweeps)


def _within(log_weights: np.ndarray, earlier: np.ndarray) -> np.ndarray:
    return np.where(np.arange(log_weights.shape[1], dtype=earlier.dtype) & ~earlier[:, None], -np.inf, log_weights)


def _idle_parents(table: ParentTable, prior: GraphPrior, ladder: Ladder, run: Ladders) -> np.ndarray:
    """`[rungs, d, d]`. A cause that is no candidate counts as an idle parent, wherever the order lets it be one."""
    positions = run.positions[:, :, ladder.counted].astype(np.int16)
    positions = positions.reshape(-1, *positions.shape[2:])
    positions = positions[:: -(-len(positions) // _PRECEDENCE_DRAWS)]
    precedence = np.zeros((*positions.shape[1:], positions.shape[-1]), np.int16)
    for position in positions:
        precedence += position[:, :, None] < position[:, None, :]
    tempered = _IDLE_PARENT_COST + prior.edge_penalty - prior.cold_penalty
    costs = prior.cold_penalty + tempered / ladder.temperatures[ladder.counted, None, None]
    precedence = pad_to(precedence, table.variables, table.variables, fill=len(positions))
    is_outside = (bit_matrix(table.candidates, table.variables) == 0) & prior.constraints.allowed
    return is_outside * expit(prior.log_odds - costs) * precedence / len(positions)
