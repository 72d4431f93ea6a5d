"""The default search: choose candidates, score their subsets, and run tempered chains over orders."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import networkx as nx
import numpy as np
from jaxtyping import Array, PRNGKeyArray
from scipy.special import expit

from tttscl_jax.graphs import Constraints
from tttscl_jax.runtime._job import Job
from tttscl_jax.scoring import Stats
from tttscl_jax.search._calibration import calibrate
from tttscl_jax.search._candidates import choose_candidates
from tttscl_jax.search._findings import Findings, diagnose, distinct
from tttscl_jax.search._ladders import Ladder, Ladders, edge_probabilities, run_ladders
from tttscl_jax.search._seeds import host_rng
from tttscl_jax.search._table import ParentTable, build_table

# Cold rungs find weak edges. Hot ones keep only what a somewhat wrong model could not have made up.
TEMPERATURES = np.geomspace(1, 100, 8, dtype=np.float32)
# A warp can make any variable look like a root, which blurs directions. So the hot rungs do without.
_WARPED_RUNGS = 3
_IDLE_PARENT_COST = 4.0  # nats: about what a parent that explains nothing loses
_QUENCH, _QUENCH_SWEEPS = 100, 12


class OrderSettings(NamedTuple):
    candidates: int
    chains: int
    sweeps: int
    temperature: float
    edge_penalty: float
    kept_graphs: int


def order_search(
    job: Job, key: PRNGKeyArray, stats: Stats, constraints: Constraints, seed: np.ndarray, settings: OrderSettings
) -> Findings:
    start_key, pilot_key, chain_key, quench_key, draw_key = jax.random.split(key, 5)
    ladder = make_ladder(stats, settings.temperature, settings.edge_penalty)
    orders = starting_orders(host_rng(start_key), seed, constraints, -(-settings.chains // len(TEMPERATURES)))
    with job.stage("candidates"):
        count = min(max(settings.candidates, constraints.required.sum(0).max()), len(seed) - 1)
        candidates, piloted = choose_candidates(job, pilot_key, stats, constraints, orders, ladder, int(count))
    with job.stage("scoring"):
        table = build_table(job, "scoring", stats, candidates, constraints)
    with job.stage("chains"):
        run = run_ladders(job, "chains", chain_key, table, piloted, ladder, settings.sweeps)
        best = best_graph(job, quench_key, table, ladder, run)
        drawn = _draw_graphs(host_rng(draw_key), table, run, settings.kept_graphs)
        halves = [
            _rung_probabilities(table, ladder, run, half)
            for half in (slice(0, None, 2), slice(1 % len(orders), None, 2))
        ]
        rungs = np.mean(halves, 0)
    diagnostics = diagnose(run.acceptance, run.log_density[..., 0], [half.mean(0) for half in halves])
    graphs, weights = distinct(np.concatenate([best[None], drawn]), settings.kept_graphs)
    return Findings(graphs, weights, constraints.impose(calibrate(rungs)), diagnostics, rungs)


def make_ladder(stats: Stats, temperature: float, edge_penalty: float) -> Ladder:
    is_ruled_out = (np.arange(len(TEMPERATURES))[:, None] >= _WARPED_RUNGS) & (np.arange(len(stats.features)) > 0)
    return Ladder(
        temperature * TEMPERATURES, np.where(is_ruled_out, -np.inf, 0).astype(np.float32), float(edge_penalty)
    )


def starting_orders(rng: np.random.Generator, seed: np.ndarray, constraints: Constraints, ladders: int) -> np.ndarray:
    """Random orders that agree with the seed graph. Those of the hottest rung ignore it, for variety."""
    graphs = [nx.DiGraph(seed)] * (len(TEMPERATURES) - 1) + [nx.DiGraph(constraints.required)]

    def draw(graph: nx.DiGraph) -> list[int]:
        return list(nx.lexicographical_topological_sort(graph, rng.random(len(seed)).__getitem__))

    return np.array([[draw(graph) for graph in graphs] for _ in range(ladders)], np.int32)


def best_graph(job: Job, key: PRNGKeyArray, table: ParentTable, ladder: Ladder, run: Ladders) -> np.ndarray:
    """Cools the chains until each order stands for its best graph, and takes the best of those."""
    frozen = Ladder(ladder.temperatures / _QUENCH, np.zeros_like(ladder.view_log_odds), ladder.edge_penalty * _QUENCH)
    start = np.take_along_axis(run.orders, run.log_density.argmax(1)[:, None, :, None], 1)[:, 0]
    quenched = run_ladders(job, "best", key, table, start, frozen, _QUENCH_SWEEPS)
    chain, draw = np.unravel_index(quenched.log_density[..., 0].argmax(), quenched.log_density.shape[:2])
    log_weights = _within(quenched.log_weights[0], quenched.earlier[chain, draw, 0])
    return _graph(table, log_weights.argmax(1))


def _draw_graphs(rng: np.random.Generator, table: ParentTable, run: Ladders, count: int) -> np.ndarray:
    """Graphs from every rung in turn, so that together they are as uncertain as the ensemble."""
    ladders, draws, rungs, d = run.earlier.shape

    def draw(rung: int) -> np.ndarray:
        log_weights = _within(run.log_weights[rung], run.earlier[rng.integers(ladders), rng.integers(draws), rung])
        cumulative = np.exp(log_weights - log_weights.max(1, keepdims=True)).cumsum(1)
        return _graph(table, (cumulative <= rng.random((d, 1)) * cumulative[:, -1:]).sum(1))

    return np.stack([draw(k % rungs) for k in range(count)])


def _within(log_weights: np.ndarray, earlier: np.ndarray) -> np.ndarray:
    return np.where(np.arange(log_weights.shape[1]) & ~earlier[:, None], -np.inf, log_weights)


def _graph(table: ParentTable, subsets: np.ndarray) -> np.ndarray:
    d, c = table.candidates.shape
    graph = np.zeros((d, d), bool)
    graph[table.candidates, np.arange(d)[:, None]] = subsets[:, None] >> np.arange(c) & 1
    return graph


def _rung_probabilities(table: ParentTable, ladder: Ladder, run: Ladders, ladders: slice) -> np.ndarray:
    """A cause that is no candidate counts as an idle parent, wherever the order lets it be one."""
    exact = edge_probabilities(table.candidates, run.earlier[ladders], run.log_weights)
    idle = expit(-ladder.edge_penalty - _IDLE_PARENT_COST / ladder.temperatures)[:, None, None]
    is_candidate = _graph(table, np.full(len(table.candidates), -1))
    return np.where(is_candidate, exact, idle * np.asarray(_precedence(run.orders[ladders])))


@jax.jit
def _precedence(orders: Array) -> Array:
    """How often each variable comes before each other one, on each rung."""

    def count(total: Array, position: Array) -> tuple[Array, None]:
        return total + (position[:, :, None] < position[:, None, :]), None

    positions = jnp.argsort(jax.lax.collapse(orders, 0, 2))
    return jax.lax.scan(count, jnp.zeros((*orders.shape[2:], orders.shape[-1])), positions)[0] / len(positions)
