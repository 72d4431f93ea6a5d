"""Which few variables each variable may take its parents from.

As in the sparse candidate algorithm (Friedman, Nachman and Pe'er, 1999), choosing candidates alternates with
searching among them. Each possible cause has a *priority*, on the scale of a probability, and the highest stay.
"""

import numpy as np
from jaxtyping import Bool, Float

from tttscl_jax.graphs import Constraints
from tttscl_jax.runtime import Job, pad_to, subkey
from tttscl_jax.scoring import Scorer
from tttscl_jax.search._ladders import edge_probabilities, make_ladder, run_ladders
from tttscl_jax.search._prior import GraphPrior
from tttscl_jax.search._samples import Budget
from tttscl_jax.search._table import sketch_table

_ROUNDS = 3
_MORE = 3  # candidates, each time that some variable has used up its own
_MOST_CELLS = 1 << 23  # of a table that has grown: variables times subsets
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
) -> tuple[np.ndarray, np.ndarray]:
    """`count` candidates for each variable, or more if one fills them; and where the pilots' chains ended."""
    d = scorer.variables
    constraints = prior.constraints
    if count >= d - 1:
        return strongest(np.zeros((d, d)), constraints, d - 1)[: scorer.own], positions

    ladder = make_ladder(scorer.sketch.views, budget.temperature)
    rungs = positions.shape[1]
    positions = positions[:, np.arange(len(ladder.temperatures)) % rungs]  # a user's score may have fewer views
    priority = screen(scorer, prior, constraints.allowed, count)
    priority = np.maximum(priority, _MIRROR_WEIGHT * priority.T)
    most = min(prior.max_parents, d - 1, (_MOST_CELLS // scorer.own_width).bit_length() - 1)
    pilots, rounds = 0, _ROUNDS
    while pilots < rounds and count < d - 1:
        pilots += 1
        name = f"pilot_{pilots}"
        table = sketch_table(scorer, prior, strongest(priority, constraints, count)[: scorer.own], count)
        pilot = run_ladders(job, name, subkey(key, name), table, positions, ladder, budget.order_sweeps)
        positions = pilot.positions[:, -1]

        by_rung = edge_probabilities(table, pilot, ladder.counted)
        if pilots == rounds and count < most and _is_crowded(scorer, prior, by_rung[_FIRM_RUNG], count):
            count = min(count + _MORE, most)
            rounds += 1
        mean = by_rung.mean(0)
        parents = np.maximum(by_rung[0], mean)  # the coldest rung keeps weak edges, and the rest doubtful ones
        # Within the best order, greedy regression is not distracted by a variable's descendants.
        best = pad_to(positions[pilot.log_density[:, -1, 0].argmax(), 0], d, fill=-1)
        newcomers = screen(scorer, prior, constraints.allowed & (best[:, None] < best), count)
        priority = np.maximum.reduce([_PARENT_WEIGHT * parents, _CHILD_WEIGHT * mean.T, newcomers])
    return strongest(priority, constraints, count)[: scorer.own], positions[:, :rungs]


def _is_crowded(scorer: Scorer, prior: GraphPrior, parents: Float[np.ndarray, "d d"], count: int) -> bool:
    """Whether some variable needs all its candidates. The sketch overrates them for a variable that is far from normal."""
    (children,) = np.nonzero(parents.sum(0) > count - 1)
    if not children.size or scorer.is_sketch_exact or scorer.gaps:  # with gaps, families differ in their rows
        return bool(children.size)
    gains, _ = scorer.edge_gains(parents > 0.5, children)
    return bool((gains > prior.edge_penalty).sum(0).max() >= count - 1)


def strongest(priority: Float[np.ndarray, "d d"], constraints: Constraints, count: int) -> np.ndarray:
    """Each effect's `count` best causes, required ones first and forbidden ones last."""
    ranked = np.where(constraints.required, np.inf, np.where(constraints.allowed, priority, -1))
    np.fill_diagonal(ranked, -np.inf)
    best = np.argsort(-ranked.T, axis=1, kind="stable")[:, :count]
    return np.sort(best, axis=1).astype(np.int32)


def screen(scorer: Scorer, prior: GraphPrior, eligible: Bool[np.ndarray, "d d"], count: int) -> np.ndarray:
    """A priority in (0, 1) for each cause, from greedy regression on the eligible ones.

    Regression finds a parent that matters only given another. Plain dependence, of any shape and with
    less say, finds one that acts on the spread or through a product.
    """
    gains, dependence = scorer.sketch.screen(eligible, count)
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
