"""Which few variables each variable may take its parents from.

As in the sparse candidate algorithm (Friedman, Nachman and Pe'er, 1999), choosing candidates alternates with
searching among them. Each possible cause has a *priority*, on the scale of a probability, and the highest stay.
"""

import numpy as np
from jaxtyping import Bool, Float

from tttscl_jax.graphs import Constraints, decode_dag
from tttscl_jax.runtime import Job, host_rng, pad_to, subkey
from tttscl_jax.scoring import Scorer
from tttscl_jax.search._ladders import edge_probabilities, make_ladder, random_positions, run_ladders
from tttscl_jax.search._prior import GraphPrior
from tttscl_jax.search._samples import Budget
from tttscl_jax.search._subsets import per_candidate
from tttscl_jax.search._table import Candidates, sketch_table

_ROUNDS = 3
_MORE = 3  # candidates, each time that a variable has used up its own
_MOST_CELLS = 1 << 23  # of a table that has grown: variables times subsets
_FEW_VARIABLES = 12
_FIRM_RUNG = 1  # parents that it keeps are too strong to be a wrong model's leftovers

# These weights are choices, and only their order matters much: a likely parent, a screened newcomer (at most 1), a
# likely child, and last a variable that is merely dependent.
_PARENT_WEIGHT = 1.5
_CHILD_WEIGHT = 0.9  # keeping children lets an edge turn round
_MIRROR_WEIGHT = 0.8  # before any search, what explains a variable may be its child
_DEPENDENCE_WEIGHT = 0.4
_DEPENDENCE_DISCOUNT = 4  # plain dependence also counts every indirect path
_EVEN_NATS = 5  # the evidence that gives a priority of a half: about what an idle parent costs


def choose_candidates(
    job: Job, key: np.ndarray, scorer: Scorer, prior: GraphPrior, positions: np.ndarray, count: int, budget: Budget
) -> tuple[Candidates, np.ndarray]:
    """`count` candidates for each variable, or more for one that fills them; and where the pilots' chains ended."""
    d = scorer.variables
    constraints = prior.constraints
    slots = np.full(scorer.own, count)
    if count >= d - 1:
        return candidates_by(np.zeros((d, d)), constraints, slots), positions

    ladder = make_ladder(scorer.sketch.views, budget.temperature)
    rungs = positions.shape[1]
    positions = positions[:, np.arange(len(ladder.temperatures)) % rungs]  # a user's score may have fewer views
    priority = screen(scorer, prior, constraints.allowed, slots)
    priority = np.maximum(priority, _MIRROR_WEIGHT * priority.T)
    most = min(prior.max_parents, d - 1, (_MOST_CELLS // scorer.own_width).bit_length() - 1)
    pilots, rounds = 0, _ROUNDS
    while pilots < rounds and slots.min() < d - 1:
        pilots += 1
        name = f"pilot_{pilots}"
        table = sketch_table(scorer, prior, candidates_by(priority, constraints, slots))
        pilot = run_ladders(job, name, subkey(key, name), table, positions, ladder, budget.order_sweeps)
        positions = pilot.positions[:, -1]

        by_rung = edge_probabilities(table, pilot, ladder.counted)
        if pilots == rounds and (is_crowded := _crowded(scorer, prior, by_rung[_FIRM_RUNG], slots, most)).any():
            slots = np.where(is_crowded, np.minimum(slots + _MORE, most), slots)
            rounds += 1
        mean = by_rung.mean(0)
        parents = np.maximum(by_rung[0], mean)  # the coldest rung keeps weak edges, and the rest doubtful ones
        leader = positions[pilot.log_density[:, -1, 0].argmax(), 0]
        if pilots < rounds:
            positions = _near_consensus(host_rng(subkey(key, name)), by_rung, constraints, positions.shape)
            leader = positions[0, 0]
        # Within a good order, greedy regression is not distracted by a variable's descendants.
        best = pad_to(leader, d, fill=-1)
        newcomers = screen(scorer, prior, constraints.allowed & (best[:, None] < best), slots)
        priority = np.maximum.reduce([_PARENT_WEIGHT * parents, _CHILD_WEIGHT * mean.T, newcomers])
        # A sketch that is the score itself can tell that nothing is left to find.
        has_room = (parents.sum(0)[: scorer.own] < slots - 1).all()
        if scorer.is_sketch_exact and has_room and newcomers[~table.may_cause()].max() < 0.5:
            break
    return candidates_by(priority, constraints, slots), positions[:, :rungs]


def _near_consensus(
    rng: np.random.Generator, by_rung: np.ndarray, constraints: Constraints, shape: tuple
) -> np.ndarray:
    """Orders that agree with most of the colder chains. In a wide table each is stuck somewhere, but few alike."""
    ladders, rungs, d = shape
    dag = decode_dag(by_rung[: len(by_rung) // 2, :d, :d].mean(0), constraints.required[:d, :d])
    return random_positions(rng, dag, ladders * rungs).reshape(shape)


def _crowded(
    scorer: Scorer, prior: GraphPrior, parents: Float[np.ndarray, "v v"], slots: np.ndarray, most: int
) -> Bool[np.ndarray, " d"]:
    """The variables that need all their candidates, and may have more. The sketch overrates a skewed one's need."""
    d = len(slots)
    is_full = (parents.sum(0)[:d] > slots - 1) & (slots < most)
    if d <= _FEW_VARIABLES:  # the others need room too, if its edges are to turn round, and here that costs little
        return np.full(d, is_full.any())
    if not is_full.any() or scorer.is_sketch_exact or scorer.gaps:  # with gaps, families differ in their rows
        return is_full
    gains, _ = scorer.edge_gains(parents > 0.5, np.flatnonzero(is_full))
    return is_full & ((gains > prior.edge_penalty).sum(0)[:d] >= slots - 1)


def candidates_by(priority: Float[np.ndarray, "v v"], constraints: Constraints, slots: np.ndarray) -> Candidates:
    """Each effect's best causes, required ones first and forbidden ones last."""
    d = len(priority)
    ranked = np.where(constraints.required, np.inf, np.where(constraints.allowed, priority, -1))
    # Ties go to the next variables round the circle, so that no one variable is everyone's idle candidate.
    others = (np.arange(len(slots))[:, None] + np.arange(1, d)) % d
    best = np.take_along_axis(others, np.argsort(-per_candidate(others, ranked), kind="stable")[:, : slots.max()], 1)
    is_spare = np.arange(best.shape[1]) >= slots[:, None]
    return Candidates((np.sort(best + d * is_spare) % d).astype(np.int32), slots)


def screen(scorer: Scorer, prior: GraphPrior, eligible: Bool[np.ndarray, "d d"], slots: np.ndarray) -> np.ndarray:
    """A priority in (0, 1) for each cause, from greedy regression on the eligible ones.

    Regression finds a parent that matters only given another. Plain dependence, of any shape and with
    less say, finds one that acts on the spread or through a product.
    """
    gains, dependence = scorer.sketch.screen(eligible, slots)
    np.fill_diagonal(dependence, 0)
    # In a long table everything saturates, so dependence also counts relative to the effect's strongest.
    relative = np.sqrt(np.clip(dependence / np.maximum(dependence.max(0), 1), 0, 1))
    by_dependence = _DEPENDENCE_WEIGHT * _saturate(dependence / _DEPENDENCE_DISCOUNT) * relative
    by_belief = np.where(prior.log_odds > 0, _saturate(prior.log_odds), 0)
    return np.maximum.reduce([_saturate(gains + prior.log_odds), by_dependence, by_belief])


def _saturate(nats: np.ndarray) -> np.ndarray:
    """From evidence to (0, 1). Unlike a sigmoid, it keeps strong candidates apart."""
    positive = np.logaddexp(0, nats)
    return positive / (positive + _EVEN_NATS)
