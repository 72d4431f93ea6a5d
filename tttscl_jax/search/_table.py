"""Every parent set of each variable's candidates, with its score, so that chains only look scores up."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool
from scipy.sparse import csr_array

from tttscl_jax.runtime import Job, Work, map_items, pad_to
from tttscl_jax.scoring import USUAL_SLOTS, Scorer, by_slots, subset_members
from tttscl_jax.search._prior import GraphPrior
from tttscl_jax.search._pruning import Complete, Partial, visits_at_random
from tttscl_jax.search._subsets import per_candidate, to_matrix, to_sparse

BLIND_ROUNDS, GUIDED_ROUNDS = 3, 2  # of scoring: before and after chains have said which orders are likely
_LEAST_PER_ROUND = 20  # sets for each variable
_CHAINS_PER_SET = 32  # a budget with more chains than that also scores more
_RANDOM_ORDERS = 0.1  # their weight, beside those that chains drew
_NEGLIGIBLE = -25.0  # the log-chance of a set being drawn, below which it is not scored


class Candidates(NamedTuple):
    """Each variable's possible parents are its first `slots` members. Any others only fill the row."""

    members: np.ndarray  # [d, c]
    slots: np.ndarray  # [d]: the number that its programs are compiled for, which may exceed c


class ParentTable(NamedTuple):
    candidates: np.ndarray  # [d, c]
    scores: np.ndarray  # [views, d, 2**c], minus infinity for a subset that is ruled out
    log_prior: np.ndarray  # [d, 2**c]
    # The d and c that programs are compiled for.
    width: int
    slots: int
    counts: np.ndarray  # [d]: how many of its candidates each variable may use
    given: int = 0  # the further variables, from d on, which can be candidates and have none

    @property
    def variables(self) -> int:
        return len(self.candidates) + self.given

    def may_cause(self) -> Bool[np.ndarray, "v v"]:
        is_usable = np.arange(self.candidates.shape[1]) < self.counts[:, None]
        return to_matrix(self.candidates, is_usable, self.variables)

    def graphs(self, subsets: np.ndarray) -> csr_array:
        """From `[..., d]` subsets of parents."""
        return to_sparse(self.candidates, subsets.reshape(-1, len(self.candidates)), self.variables)


def sketch_table(scorer: Scorer, prior: GraphPrior, candidates: Candidates) -> ParentTable:
    """From the Gram matrix alone."""
    return _table(scorer, prior, candidates, scorer.sketch.subset_scores(*candidates))


def linear_table(scorer: Scorer, prior: GraphPrior, candidates: Candidates) -> ParentTable:
    """Of straight lines with normal noise. It has as many copies as the scorer has tables, to share their programs."""
    scores = scorer.sketch.straight().subset_scores(*candidates)
    return _table(scorer, prior, candidates, scores.repeat(scorer.tables, 0))


def whole_table(job: Job, scorer: Scorer, prior: GraphPrior, candidates: Candidates) -> ParentTable:
    """For a score of which the sketch says nothing: it is asked about every set."""
    d, c = candidates.members.shape
    is_possible = _is_possible(prior, candidates)

    def advance(state: dict, start: int, stop: int) -> dict:
        children, subsets = np.nonzero(is_possible[start:stop])
        children += start
        parents = _masks(candidates.members[children], subsets, scorer.variables)
        state["scores"][0, children, subsets] = scorer.scores(np.zeros_like(children), children, parents)
        return state

    scores = job.loop("scoring", advance, {"scores": np.zeros((1, d, 2**c), np.float32)}, d)["scores"]
    return _table(scorer, prior, candidates, scores)


class PrunedTable:
    """A table that is scored in rounds, each of which takes the sets that then matter most."""

    def __init__(self, scorer: Scorer, prior: GraphPrior, candidates: Candidates, chains: int) -> None:
        self._scorer = scorer
        self._prior = prior
        self._candidates = candidates
        rough = scorer.sketch.subset_scores(*candidates)
        if scorer.views < len(rough):
            rough = np.logaddexp.reduce(rough, 0, keepdims=True)
        # Which view each table is of. With a further one, the first view comes without its strays, and then with.
        self._views = np.maximum(np.arange(scorer.views - scorer.tables, scorer.views), 0)
        rough = rough[self._views]
        # A category has no warp of its own, and curves do what its parents' would.
        self._is_used = (self._views[:, None] == 0) | ~scorer.is_categorical[: len(candidates.members)]
        self._rough = rough * np.float32(scorer.gaps.share if scorer.gaps else 1)
        self._per_round = max(_LEAST_PER_ROUND, chains // _CHAINS_PER_SET)
        self._empty = _table(scorer, prior, candidates, np.zeros(rough.shape[1:], np.float32))
        self._state = {"known": np.full(rough.shape, np.nan, np.float32), "base": np.zeros(rough.shape, np.int32)}

    def refine(self, job: Job, name: str, rounds: int, earlier: np.ndarray | None = None) -> ParentTable:
        """`earlier` is `[..., d]`: the candidates that came before each variable, in orders that chains drew."""
        d, c = self._candidates.members.shape
        visits = np.zeros((d, 2**c), np.float32)
        for count in np.unique(self._empty.counts).tolist():
            visits[self._empty.counts == count, : 2**count] = visits_at_random(count)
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
        return _table(self._scorer, self._prior, self._candidates, scores)

    def _smallest(self) -> tuple[np.ndarray, ...]:
        """The cells from which every estimate starts: no parent, and each one that is allowed."""
        forbidden, _ = _fixed_members(self._prior, self._candidates)
        subsets = np.arange(self._rough.shape[-1])
        is_wanted = (np.bitwise_count(subsets) <= 1) & (subsets & forbidden[:, None] == 0)
        return np.nonzero(is_wanted & self._is_used[-self._scorer.views :, :, None])

    def _completed(self, state: dict, visits: np.ndarray) -> tuple[np.ndarray, tuple[np.ndarray, ...]]:
        """The whole table, and the cells to score next."""
        scores = np.full(self._rough.shape, -np.inf, np.float32)
        cells = []
        for slots, children, work in by_slots(self._candidates.slots, self._scorer.own_width):
            some = np.s_[..., children, : 2**slots]
            log_prior = self._empty.scores[some] + self._empty.log_prior[some]
            is_used = self._is_used[:, children, None]
            parts = self._rough[some], state["known"][some], state["base"][some], np.where(is_used, log_prior, -np.inf)
            estimates, (places, views, subsets) = self._estimated(slots, *parts, visits[some], work)
            scores[some] = np.where(is_used, estimates, -np.inf)

            # A crowded set needs a program of its own, which is compiled only if all its members seem to earn a place.
            best = scores[some].max(0) + log_prior
            without = best[places[:, None], subsets[:, None] & ~(1 << np.arange(slots))]
            is_worth_it = (np.bitwise_count(subsets) <= USUAL_SLOTS) | (best[places, subsets] >= without.max(1))
            cells.append(np.stack([views, children[places], subsets])[:, is_worth_it])
        return scores, tuple(np.concatenate(cells, 1))

    def _estimated(
        self,
        slots: int,
        rough: np.ndarray,
        known: np.ndarray,
        base: np.ndarray,
        log_prior: np.ndarray,
        visits: np.ndarray,
        work: Work,
    ) -> tuple[np.ndarray, tuple[np.ndarray, ...]]:
        """For variables that have so many slots: the scores, and the variable, view and subset of each wanted cell."""
        size, padded = rough.shape[-1], 2**slots
        rough = np.tile(rough, padded // size)  # a spare slot adds nothing to it
        by_table = (
            rough,
            pad_to(known, padded, fill=np.nan),
            pad_to(base, padded),
            pad_to(log_prior, padded, fill=-np.inf),
        )
        partial = Partial._make([*(part.swapaxes(0, 1) for part in by_table), pad_to(visits, padded)])
        count = min(self._per_round, self._scorer.views * padded)
        complete = Complete(count, min(1 + slots + (BLIND_ROUNDS + GUIDED_ROUNDS - 1) * count, padded))
        work = work._replace(working_bytes=16 * complete.most_known * len(rough) * padded)
        scores, priorities, cells = map_items(self._scorer.mesh, complete, (), partial, work)
        is_wanted = priorities > _NEGLIGIBLE
        return scores.swapaxes(0, 1)[..., :size], (np.nonzero(is_wanted)[0], *np.divmod(cells[is_wanted], padded))

    def _score(self, state: dict, views: np.ndarray, children: np.ndarray, subsets: np.ndarray) -> None:
        if not len(views):
            return
        scorer, candidates = self._scorer, self._candidates.members[children]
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


def _table(scorer: Scorer, prior: GraphPrior, candidates: Candidates, scores: np.ndarray) -> ParentTable:
    causes, slots = candidates
    members = subset_members(causes.shape[1]).T.astype(np.float32)
    log_prior = (per_candidate(causes, prior.log_odds) - np.float32(prior.cold_penalty)) @ members
    scores = scores - np.float32(prior.edge_penalty - prior.cold_penalty) * members.sum(0)
    scores = np.where(_is_possible(prior, candidates), scores, -np.inf)
    counts = np.minimum(slots, causes.shape[1])
    return ParentTable(
        causes, scores, log_prior, scorer.own_width, int(slots.max()), counts, scorer.variables - scorer.own
    )


def _fixed_members(prior: GraphPrior, candidates: Candidates) -> tuple[np.ndarray, np.ndarray]:
    """Each variable's subset of forbidden candidates, and that of required ones."""
    members, slots = candidates
    places = np.arange(members.shape[1])
    allowed, required = (per_candidate(members, mask) for mask in prior.constraints)
    return (~allowed | (places >= slots[:, None])) @ (1 << places), required @ (1 << places)


def _is_possible(prior: GraphPrior, candidates: Candidates) -> np.ndarray:
    forbidden, required = _fixed_members(prior, candidates)
    subsets = np.arange(2 ** candidates.members.shape[1])
    is_within = (subsets & forbidden[:, None] == 0) & (~subsets & required[:, None] == 0)
    return is_within & (np.bitwise_count(subsets) <= prior.max_parents)
