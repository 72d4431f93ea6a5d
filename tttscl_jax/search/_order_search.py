"""The default search: choose candidates, score their subsets, and run tempered chains over orders and then DAGs."""

import functools
import math
import os

import numpy as np
from jaxtyping import Bool, Int
from scipy.sparse import csr_array

from tttscl_jax.graphs import as_matrices, causal_orders
from tttscl_jax.runtime import Job, host_rng, subkey, systematic_sample
from tttscl_jax.scoring import USUAL_SLOTS, Scorer
from tttscl_jax.search._candidates import choose_candidates
from tttscl_jax.search._graph_chains import GraphTarget, draw_graphs, graph_target, run_graph_chains
from tttscl_jax.search._ladders import TEMPERATURES, Ladder, Ladders, edge_probabilities, make_ladder, run_ladders
from tttscl_jax.search._prior import GraphPrior
from tttscl_jax.search._samples import Budget, Corpus, Samples, diagnose, distinct
from tttscl_jax.search._subsets import bit_matrix, from_sparse, per_candidate
from tttscl_jax.search._table import ParentTable, PrunedTable, sketch_table, whole_table

_BLIND_ROUNDS, _GUIDED_ROUNDS = map(
    int, os.environ.get("ROUNDS", "3,2").split(",")
)  # of scoring: before and after the chains have said which orders are likely
_RAREST_PAIR = 0.05
_QUENCH = 100  # how much colder the search for the best graph is
_WIDE = 48  # past this many variables, the runs before the last have a quarter of the ladders
_MOST_EDGE_SLOTS = 1 << 24  # draws times variables times candidates, that are kept in all


def order_search(
    job: Job, key: np.ndarray, scorer: Scorer, prior: GraphPrior, seed: np.ndarray, budget: Budget
) -> Samples:
    rng = host_rng(key)
    ladder = make_ladder(scorer.views, budget.temperature)
    ladders = -(-budget.chains // len(TEMPERATURES))
    table, positions = _scored(job, key, scorer, prior, seed, budget)

    with job.stage("chains"):
        positions = np.resize(positions, (ladders, *positions.shape[1:]))
        run = run_ladders(job, "chains", subkey(key, "chains"), table, positions, ladder, budget.order_sweeps)
        best = _best_graph(job, subkey(key, "best"), table, ladder, run, budget)

        # Order chains cross between modes quickly, but favour graphs that fit many orders. These go on from their ends.
        target = _graph_target(job, table, ladder, run)
        start = draw_graphs(rng, run.target, run.earlier[:, -1])
        is_fixed = np.zeros(start.shape, bool)
        chains = run_graph_chains(job, "graphs", subkey(key, "graphs"), target, start, is_fixed, budget.graph_sweeps)

        subsets = _thinned(chains.subsets, table)[:, :, ladder.counted]
        by_temperature = [table.graphs(own) for own in np.moveaxis(subsets, 2, 0)]
        diagnostics = diagnose(chains.acceptance, chains.log_density[..., 0], by_temperature[0])
        diagnostics["candidates"] = table.candidates.shape[1]
        diagnostics["temperatures"] = ladder.temperatures.astype(float).round(3).tolist()
        return Samples(
            by_temperature=by_temperature,
            best=as_matrices(table.graphs(best))[0],
            corpus=_corpus(rng, table, best, subsets, budget.kept_graphs),
            diagnostics=diagnostics,
            may_cause=bit_matrix(table.candidates, table.variables) > 0,
            redraw=functools.partial(redraw_free_parents, table, target, ladder, ladders, budget),
        )


def best_graph(
    job: Job, key: np.ndarray, scorer: Scorer, prior: GraphPrior, seed: np.ndarray, budget: Budget
) -> np.ndarray:
    """The search's first steps, which find the best graph and no posterior."""
    ladder = make_ladder(scorer.views, budget.temperature)
    table, positions = _scored(job, key, scorer, prior, seed, budget)
    run = run_ladders(job, "chains", subkey(key, "chains"), table, positions, ladder, budget.order_sweeps)
    return as_matrices(table.graphs(_best_graph(job, subkey(key, "best"), table, ladder, run, budget)))[0]


def redraw_free_parents(
    table: ParentTable,
    target: GraphTarget,
    ladder: Ladder,
    ladders: int,
    budget: Budget,
    job: Job,
    key: np.ndarray,
    graphs: csr_array,
    is_fixed: Bool[np.ndarray, "m d"],
    weights: np.ndarray,
    heats: np.ndarray,
) -> tuple[csr_array, np.ndarray]:
    """DAGs in which some variables keep the parents that they have in a graph, and the others follow the posterior.

    Each chain takes a graph by the `weights`, and a temperature by the `heats`. Also returns each draw's graph.
    """
    shape = ladders, len(ladder.temperatures)
    rng = host_rng(key)
    chosen = rng.permutation(systematic_sample(rng, weights, math.prod(shape))).reshape(shape)
    target = target._replace(rungs=ladder.counted[systematic_sample(rng, heats, shape[1])], may_swap=np.False_)
    start = from_sparse(table.candidates, graphs[chosen.ravel()], table.variables).reshape(*shape, -1)
    chains = run_graph_chains(job, "hidden_graphs", key, target, start, is_fixed[chosen], budget.graph_sweeps)
    subsets = _thinned(chains.subsets[:, ::-3], table)
    return table.graphs(subsets), np.broadcast_to(chosen[:, None], subsets.shape[:3]).ravel()


def _scored(
    job: Job, key: np.ndarray, scorer: Scorer, prior: GraphPrior, seed: np.ndarray, budget: Budget
) -> tuple[ParentTable, np.ndarray]:
    """The table, and the orders that the chains have reached while it was made."""
    ladder = make_ladder(scorer.views, budget.temperature)
    slots = int(min(max(budget.candidates, prior.constraints.required.sum(0).max()), scorer.width - 1))
    with job.stage("candidates"):
        # The hottest rung ignores the seed, for variety.
        starts = [prior.constraints.required if t == ladder.temperatures.max() else seed for t in ladder.temperatures]
        rng, count = host_rng(subkey(key, "orders")), _pilot_ladders(budget, scorer.own_width)
        positions = np.stack([random_positions(rng, start[: scorer.own, : scorer.own], count) for start in starts], 1)
        candidates, positions = choose_candidates(job, key, scorer, prior, positions, slots, budget)
    slots = max(slots, candidates.shape[1])
    with job.stage("scoring"):
        if scorer.is_sketch_exact:
            return sketch_table(scorer, prior, candidates, slots), positions
        if not scorer.is_sketched:
            return whole_table(job, scorer, prior, candidates, slots), positions
        pruned = PrunedTable(scorer, prior, candidates, slots, budget.chains)
        table = pruned.refine(job, "scoring", _BLIND_ROUNDS)
        guide = run_ladders(job, "guide", subkey(key, "guide"), table, positions, ladder, budget.order_sweeps)
        earlier = guide.earlier[:, :, ladder.counted[: len(TEMPERATURES) // 2 + 1]]
        return pruned.refine(job, "guided", _GUIDED_ROUNDS, earlier), guide.positions[:, -1]


def _pilot_ladders(budget: Budget, width: int) -> int:
    return -(-budget.chains // len(TEMPERATURES) // (4 if width > _WIDE else 1))


def random_positions(rng: np.random.Generator, dag: np.ndarray, count: int) -> np.ndarray:
    """`[count, d]`: each variable's place in random orders that agree with the DAG."""
    times = rng.random((count, len(dag)))
    for child in causal_orders(dag[None])[0]:
        if dag[:, child].any():
            times[:, child] += times[:, dag[:, child]].max(1)
    return np.argsort(np.argsort(times)).astype(np.int32)


def _best_graph(
    job: Job, key: np.ndarray, table: ParentTable, ladder: Ladder, run: Ladders, budget: Budget
) -> np.ndarray:
    """Cools the chains until each order stands for its best graph, and gives the parents in the best of those."""
    by_heat = np.argsort(ladder.temperatures)
    frozen = Ladder(ladder.temperatures[by_heat] / _QUENCH, np.ones_like(ladder.has_view), ladder.counted)
    table = table._replace(log_prior=table.log_prior * _QUENCH)
    start = np.take_along_axis(run.positions, run.log_density.argmax(1)[:, None, :, None], 1)[:, 0, by_heat]
    leaders = np.argsort(-run.log_density[..., 0].max(1))[: _pilot_ladders(budget, table.width)]
    quenched = run_ladders(job, "best", key, table, start[leaders], frozen, budget.order_sweeps)
    chain, draw = np.unravel_index(quenched.log_density[..., 0].argmax(), quenched.log_density.shape[:2])
    return _within(quenched.log_weights[0], quenched.earlier[chain, draw, 0]).argmax(1)


def _within(log_weights: np.ndarray, earlier: np.ndarray) -> np.ndarray:
    return np.where(np.arange(log_weights.shape[1], dtype=earlier.dtype) & ~earlier[:, None], -np.inf, log_weights)


def _graph_target(job: Job, table: ParentTable, ladder: Ladder, run: Ladders) -> GraphTarget:
    """Any fixed choice of pairs is valid. Those that some rung links are the ones worth moving."""
    links = edge_probabilities(table, run, ladder.counted).max(0)
    pair_weights = per_candidate(table.candidates, links + links.T) + _RAREST_PAIR
    return graph_target(job.mesh, run.target, table.candidates, pair_weights)


def _thinned(subsets: Int[np.ndarray, "ladders draws rungs d"], table: ParentTable) -> np.ndarray:
    """A wide table keeps fewer draws. Its graph changes little in a sweep."""
    return subsets[:, :: -1 - subsets.size * table.slots // _MOST_EDGE_SLOTS]


def _corpus(rng: np.random.Generator, table: ParentTable, best: np.ndarray, subsets: np.ndarray, count: int) -> Corpus:
    """From every temperature in turn, so that training sees the doubts of each."""
    ladders, draws, rungs, _ = subsets.shape
    varied = subsets[rng.integers(ladders, size=count), rng.integers(draws, size=count), np.arange(count) % rungs]
    # A hot graph with more parents than the best would need programs of its own.
    varied = varied[np.bitwise_count(varied).max(1) <= max(np.bitwise_count(best).max(), USUAL_SLOTS)]
    return distinct(table.graphs(np.r_[best[None], varied]), count)
