"""Every parent set of each variable's candidates, with its score, so that chains only look scores up."""

from typing import NamedTuple

import jax
import numpy as np
from scipy.sparse import csr_array

from tttscl_jax.runtime import Job, pad_to, take
from tttscl_jax.scoring import USUAL_SLOTS, Scorer, subset_members
from tttscl_jax.search._prior import GraphPrior
from tttscl_jax.search._pruning import Partial, complete, visits_at_random
from tttscl_jax.search._subsets import per_candidate, to_sparse

BLIND_ROUNDS, GUIDED_ROUNDS = 3, 2  # of scoring: before and after chains have said which orders are likely
_LEAST_PER_ROUND = 20  # sets for each variable
_CHAINS_PER_SET = 32  # a budget with more chains than that also scores more
_RANDOM_ORDERS = 0.1  # their weight, beside those that chains drew
_NEGLIGIBLE = -25.0  # the log-chance of a set being drawn, below which it is not scored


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
        # Which view each table is of. With a further one, the first view comes without its strays, and then with.
        self._views = np.maximum(np.arange(scorer.views - scorer.tables, scorer.views), 0)
        rough = rough[self._views]
        # A category has no warp of its own, and curves do what its parents' would.
        self._is_used = (self._views[:, None] == 0) | ~scorer.is_categorical[: len(candidates)]
        self._rough = rough * np.float32(scorer.gaps.share if scorer.gaps else 1)
        self._count = min(max(_LEAST_PER_ROUND, chains // _CHAINS_PER_SET), scorer.views << slots)
        self._most_known = min(1 + slots + (BLIND_ROUNDS + GUIDED_ROUNDS - 1) * self._count, 1 << slots)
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
        # An ordered variable has no scale of its own to prefer, so every rung gets both of its views.
        both = np.logaddexp.reduce(scores[-self._scorer.views :], 0)
        scores = np.where(
            self._scorer.is_ordered[:d, None], np.where(self._views[:, None, None], -np.inf, both), scores
        )
        return _table(self._scorer, self._prior, self._candidates, self._slots, scores)

    def _smallest(self) -> tuple[np.ndarray, ...]:
        """The cells from which every estimate starts: no parent, and each one that is allowed."""
        forbidden, _ = _fixed_members(self._prior, self._candidates)
        subsets = np.arange(self._rough.shape[-1])
        is_wanted = (np.bitwise_count(subsets) <= 1) & (subsets & forbidden[:, None] == 0)
        return np.nonzero(is_wanted & self._is_used[-self._scorer.views :, :, None])

    def _completed(self, state: dict, visits: np.ndarray) -> tuple[np.ndarray, tuple[np.ndarray, ...]]:
        """The whole table, and the cells to score next."""
        _, d, size = self._rough.shape
        shape = self._scorer.own_width, 2**self._slots
        prior = _table(self._scorer, self._prior, self._candidates, self._slots, np.zeros((d, size), np.float32))
        # A spare slot adds nothing to the rough score.
        rough = pad_to(np.tile(self._rough, shape[1] // size), *shape)
        known, base = pad_to(state["known"], *shape, fill=np.nan), pad_to(state["base"], *shape)
        log_prior = np.where(self._is_used[..., None], prior.scores + prior.log_prior, -np.inf)
        by_table = rough, known, base, pad_to(log_prior, *shape, fill=-np.inf)
        partial = Partial._make([*(part.swapaxes(0, 1) for part in by_table), pad_to(visits, *shape)])
        found = complete(self._scorer.mesh, self._count, self._most_known, partial)
        scores, priorities, cells = take(jax.device_get(found), slice(d))
        views, subsets = np.divmod(cells, shape[1])
        scores = np.where(self._is_used[..., None], scores.swapaxes(0, 1)[..., :size], -np.inf)
        is_wanted = priorities > _NEGLIGIBLE
        views, children, subsets = views[is_wanted], np.nonzero(is_wanted)[0], subsets[is_wanted]
        # A crowded set needs a program of its own, which is compiled only if all its members seem to earn a place.
        best = (scores + prior.scores + prior.log_prior).max(0)
        without = best[children[:, None], subsets[:, None] & ~(1 << np.arange(size.bit_length() - 1))]
        is_worth_it = (np.bitwise_count(subsets) <= USUAL_SLOTS) | (best[children, subsets] >= without.max(1))
        return scores, take((views, children, subsets), is_worth_it)

    def _score(self, state: dict, views: np.ndarray, children: np.ndarray, subsets: np.ndarray) -> None:
        if not len(views):
            return
        scorer, candidates = self._scorer, self._candidates[children]
        parents = _masks(candidates, subsets, scorer.variables)
        if scorer.gaps:
            weakest, scores = scorer.gaps.weakest(views, children, parents)
            bases = (candidates == weakest[..., None]) @ (1 << np.arange(candidates.shape[1]))
        else:
            scores = scorer.scores_and_plain(views, children, parents)
            bases = np.zeros(scores.shape, int)
        for table, view in enumerate(self._views):
            is_plain, own = int(table < scorer.tables - scorer.views), views == view
            cells = table, children[own], subsets[own]
            state["base"][cells] = bases[is_plain, own]
            # Parents that are collinear to float32's last digit can break a fit. The estimate then stands.
            state["known"][cells] = np.where(np.isfinite(scores), scores, np.inf)[is_plain, own]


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
