"""Every parent set of each variable's candidates, with its score, so that chains only look scores up."""

import math
from typing import NamedTuple

import jax
import numpy as np
from scipy.sparse import csr_array

from tttscl_jax.runtime import Job, pad_to, take
from tttscl_jax.scoring import USUAL_SLOTS, Scorer, subset_members
from tttscl_jax.search._prior import GraphPrior
from tttscl_jax.search._pruning import Partial, complete, visits_at_random
from tttscl_jax.search._subsets import effort_for, per_candidate, to_sparse

_FAMILIES_PER_ROUND = 16  # for each variable, and more on a budget of more than 16 chains for each
_RANDOM_ORDERS = 0.1  # their weight, beside those that chains drew
_LIKELY, _NEGLIGIBLE = -4.0, -25.0  # log-chances of a set being drawn


class ParentTable(NamedTuple):
    candidates: np.ndarray  # [d, c]
    scores: np.ndarray  # [views, d, 2**c], minus infinity for a subset that is ruled out
    log_prior: np.ndarray  # [d, 2**c]
    # The d and c that programs are compiled for.
    width: int
    slots: int
    given: int = 0  # the further variables, from d on, which can be candidates and have none

    @property
    def variables(self) -> int:
        return len(self.candidates) + self.given

    def graphs(self, subsets: np.ndarray) -> csr_array:
        """From `[..., d]` subsets of parents."""
        return to_sparse(self.candidates, subsets.reshape(-1, len(self.candidates)), self.variables)


def sketch_table(scorer: Scorer, prior: GraphPrior, candidates: np.ndarray, slots: int) -> ParentTable:
    """From the Gram matrix alone."""
    return _table(scorer, prior, candidates, slots, scorer.sketch.subset_scores(candidates, slots))


def whole_table(job: Job, scorer: Scorer, prior: GraphPrior, candidates: np.ndarray, slots: int) -> ParentTable:
    """For a score of which the sketch says nothing: it is asked about every set."""
    d, c = candidates.shape
    is_possible = _is_possible(prior, candidates)

    def advance(state: dict, start: int, stop: int) -> dict:
        children, subsets = np.nonzero(is_possible[start:stop])
        children += start
        parents = _masks(candidates[children], subsets, scorer.variables)
        state["scores"][0, children, subsets] = scorer.scores(np.zeros_like(children), children, parents)
        return state

    scores = job.loop("scoring", advance, {"scores": np.zeros((1, d, 2**c), np.float32)}, d)["scores"]
    return _table(scorer, prior, candidates, slots, scores)


class PrunedTable:
    """A table that is scored in rounds, each of which takes the sets that then matter most."""

    def __init__(self, scorer: Scorer, prior: GraphPrior, candidates: np.ndarray, slots: int, chains: int) -> None:
        self._scorer = scorer
        self._prior = prior
        self._candidates = candidates
        self._slots = slots
        rough = scorer.sketch.subset_scores(candidates, slots)
        if scorer.views < len(rough):
            rough = np.logaddexp.reduce(rough, 0, keepdims=True)
        self._rough = rough * np.float32(scorer.gaps.share if scorer.gaps else 1)
        self._count = min(max(_FAMILIES_PER_ROUND, chains // _FAMILIES_PER_ROUND), scorer.views << slots)
        self._state = {"known": np.full(rough.shape, np.nan, np.float32), "base": np.zeros(rough.shape, np.int32)}

    def refine(self, job: Job, name: str, rounds: int, earlier: np.ndarray | None = None) -> ParentTable:
        """`earlier` is `[..., d]`: the candidates that came before each variable, in orders that chains drew."""
        d, c = self._candidates.shape
        visits = np.tile(visits_at_random(c), (d, 1))
        if earlier is not None:
            counts = np.bincount((earlier + (np.arange(d) << c)).ravel(), minlength=d << c).reshape(d, -1)
            visits = _RANDOM_ORDERS * visits + counts / counts[0].sum()

        def advance(state: dict, start: int, stop: int) -> dict:
            for _ in range(start, stop):
                is_first = np.isnan(state["known"]).all()
                self._score(state, *(self._smallest() if is_first else self._completed(state, visits)[1]))
            return state

        self._state = job.loop(name, advance, self._state, rounds)
        scores, _ = self._completed(self._state, visits)
        # Hot rungs read the first view alone. An ordered variable has no scale of its own to prefer, so it gets both.
        both = np.logaddexp.reduce(scores, 0)
        is_first = np.arange(len(scores))[:, None, None] == 0
        scores = np.where(self._scorer.is_ordered[:d, None], np.where(is_first, both, -np.inf), scores)
        return _table(self._scorer, self._prior, self._candidates, self._slots, scores)

    def _smallest(self) -> tuple[np.ndarray, ...]:
        """The cells from which every estimate starts: no parent, and each one that is allowed."""
        forbidden, _ = _fixed_members(self._prior, self._candidates)
        subsets = np.arange(self._rough.shape[-1])
        is_wanted = (np.bitwise_count(subsets) <= 1) & (subsets & forbidden[:, None] == 0)
        return np.nonzero(np.broadcast_to(is_wanted, self._rough.shape))

    def _completed(self, state: dict, visits: np.ndarray) -> tuple[np.ndarray, tuple[np.ndarray, ...]]:
        """The whole table, and the cells to score next."""
        _, d, size = self._rough.shape
        shape = self._scorer.own_width, 2**self._slots
        prior = _table(self._scorer, self._prior, self._candidates, self._slots, np.zeros((d, size), np.float32))
        rough, known, base = (
            pad_to(part, *shape).swapaxes(0, 1) for part in (self._rough, state["known"], state["base"])
        )
        partial = Partial(
            rough, known, base, pad_to(prior.scores + prior.log_prior, *shape, fill=-np.inf), pad_to(visits, *shape)
        )
        found = complete(self._scorer.mesh, self._count, partial, effort=effort_for(math.prod(shape)))
        scores, priorities, cells = take(jax.device_get(found), slice(d))
        views, subsets = np.divmod(cells, shape[1])
        # A crowded set needs a program of its own, which is compiled only for one that is likely to be drawn.
        is_crowded = np.bitwise_count(subsets) > USUAL_SLOTS
        is_wanted = priorities > np.where(is_crowded, _LIKELY, _NEGLIGIBLE)
        return scores.swapaxes(0, 1)[..., :size], (views[is_wanted], np.nonzero(is_wanted)[0], subsets[is_wanted])

    def _score(self, state: dict, views: np.ndarray, children: np.ndarray, subsets: np.ndarray) -> None:
        if not len(views):
            return
        scorer, candidates = self._scorer, self._candidates[children]
        parents = _masks(candidates, subsets, scorer.variables)
        if scorer.gaps:
            weakest, scores = scorer.gaps.weakest(views, children, parents)
            state["base"][views, children, subsets] = (candidates == weakest[:, None]) @ (
                1 << np.arange(candidates.shape[1])
            )
        else:
            scores = scorer.scores(views, children, parents)
        # Parents that are collinear to float32's last digit can break a fit. The estimate then stands.
        state["known"][views, children, subsets] = np.where(np.isfinite(scores), scores, np.inf)


def _masks(candidates: np.ndarray, subsets: np.ndarray, variables: int) -> np.ndarray:
    masks = np.zeros((len(subsets), variables), bool)
    np.put_along_axis(masks, candidates, subsets[:, None] >> np.arange(candidates.shape[1]) & 1 > 0, 1)
    return masks


def _table(scorer: Scorer, prior: GraphPrior, candidates: np.ndarray, slots: int, scores: np.ndarray) -> ParentTable:
    members = subset_members(candidates.shape[1]).T.astype(np.float32)
    log_prior = (per_candidate(candidates, prior.log_odds) - np.float32(prior.cold_penalty)) @ members
    scores = scores - np.float32(prior.edge_penalty - prior.cold_penalty) * members.sum(0)
    scores = np.where(_is_possible(prior, candidates), scores, -np.inf)
    return ParentTable(candidates, scores, log_prior, scorer.own_width, slots, scorer.variables - scorer.own)


def _fixed_members(prior: GraphPrior, candidates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each variable's subset of forbidden candidates, and that of required ones."""
    bits = 1 << np.arange(candidates.shape[1])
    allowed, required = prior.constraints
    return per_candidate(candidates, ~allowed) @ bits, per_candidate(candidates, required) @ bits


def _is_possible(prior: GraphPrior, candidates: np.ndarray) -> np.ndarray:
    forbidden, required = _fixed_members(prior, candidates)
    subsets = np.arange(2 ** candidates.shape[1])
    is_within = (subsets & forbidden[:, None] == 0) & (~subsets & required[:, None] == 0)
    return is_within & (np.bitwise_count(subsets) <= prior.max_parents)
