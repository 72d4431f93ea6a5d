"""Searches on from the best DAG, over graphs that may also have hidden common causes.

The kernel's likelihood is Gaussian and additive. What lies beyond that is measured at the best DAG and joins the
prior: for an edge, what more the full score sees in it; for a pair, how their noises depend beyond correlation.
`python -m benchmarks.hidden` tests the constants, on simulations with and without hidden causes.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.special import expit, gammaln, ndtri

from tttscl_jax.runtime import Job, pad_to
from tttscl_jax.scoring import RegressionScorer
from tttscl_jax.search._candidates import strongest
from tttscl_jax.search._chains import Arrays, run_chains
from tttscl_jax.search._mixed_kernel import IMPOSSIBLE, MixedTarget, mixed_sweep
from tttscl_jax.search._posterior import Budget, Posterior
from tttscl_jax.search._prior import GraphPrior
from tttscl_jax.search._subsets import per_candidate, to_matrix

_TERMS = 8  # candidates, and partners, for each variable
_CHAINS_EACH = 16  # of the DAG search's chains, for one of these
_LEAST_CHAINS = 16
_FULL_SWEEPS = 12  # variables. A move's cost grows with more, so they get fewer sweeps, down to a third
_RAREST = 0.1  # how often the least likely term is redrawn, against 2 for the likeliest
_LEAST_NOISE = 1e-3  # of a variable's variance

# All in nats.
_PAIR_COST = 1.5  # beyond an edge's. Where the data cannot tell, a hidden cause has a fifth of one direction's odds
_MIMICKED = 80.0  # a hidden cause bends and skews an edge's fit a little too, so gains well under this count for less
_MOST_ENTANGLED = 3.0
_UNLIKE = 15.0  # of gains beyond the Gaussian model, which put a nat on a variable's hidden causes
_MOST_UNLIKE = 2.5
_LOADING_ODDS = 1.5  # a factor acts on most variables
_FACTOR_COST = 3.0  # one table in twenty has a factor
_ALIKE = (0.8, 0.95)  # shares of a noise, over which a factor becomes that variable
_LEAST_LOADED = 5  # variables: with fewer, a factor is not told from pairs
# A factor's chains start with these shares of the parents' effects given back to the noises.
_GIVEN_BACK = (0.25, 0.5, 0.75, 1.0)


class Suspects(NamedTuple):
    may_share: np.ndarray  # [d]: the variables that may have hidden causes
    shape_weights: np.ndarray  # [d], from 0 to 1: how far the shape of each one's noise counts as a sign of them


class Mixed(NamedTuple):
    """Draws of graphs with hidden causes."""

    edges: np.ndarray  # [m, variables, variables]
    pairs: np.ndarray  # [m, d, d]: those that have a hidden cause of their own
    loaded: np.ndarray  # [m, d]: the variables that the factor acts on
    weights: np.ndarray  # [m], summing to one

    @property
    def shared(self) -> np.ndarray:
        """`[m, d, d]`: the pairs with a hidden cause of either sort."""
        return self.pairs | (self.loaded[:, None] & self.loaded[..., None] & ~np.eye(self.loaded.shape[1], dtype=bool))

    @property
    def has_factor(self) -> np.ndarray:
        return self.loaded.sum(1) >= _LEAST_LOADED

    def mean(self, draws: np.ndarray) -> np.ndarray:
        return np.asarray(np.einsum("m,m...->...", self.weights, draws).clip(0, 1))


def mixed_search(
    job: Job,
    key: np.ndarray,
    scorer: RegressionScorer,
    prior: GraphPrior,
    posterior: Posterior,
    suspects: Suspects,
    budget: Budget,
) -> Mixed:
    """The scorer's table has no gaps and no interventions."""
    may_share = suspects.may_share
    d = scorer.own
    sweeps = max(int(budget.sweeps * np.clip(_FULL_SWEEPS / d, 1 / 3, 1)), 1)
    target, candidates, partners = _target(scorer, prior, posterior, suspects, budget.temperature, sweeps)

    is_parent = per_candidate(candidates, posterior.best)
    fitted = _noises(target.values, target.effects, is_parent)
    bare = _noises(target.values, target.effects, is_parent & ~pad_to(may_share, scorer.variables)[candidates])
    starts = [_start(target, is_parent, fitted, np.zeros(d, bool))]
    starts += [_start(target, is_parent, fitted + share * (bare - fitted), may_share) for share in _GIVEN_BACK]
    chains = np.arange(max(budget.chains // _CHAINS_EACH, _LEAST_CHAINS))
    has_factor = (chains % 2 == 1) & (may_share.sum() >= _LEAST_LOADED)
    chosen = [starts[k] for k in has_factor * (1 + chains // 2 % len(_GIVEN_BACK))]
    states = {name: np.stack([start[name] for start in chosen]) for name in starts[0]}
    draws, _ = run_chains(job, "hidden", key, mixed_sweep, target, states, sweeps)

    terms = draws["terms"][:, :, :d]
    loaded = terms[..., -1]
    factor_prior = _factor_prior(loaded.sum(-1), draws["likeness"], int(may_share.sum()), prior.edge_penalty)
    levels = (draws["log_density"] + factor_prior).mean(1)
    edges, pairs = np.split(terms[..., :-1].reshape(-1, d, terms.shape[-1] - 1), 2, -1)
    return Mixed(
        edges=to_matrix(candidates, edges[..., : candidates.shape[1]], scorer.variables),
        pairs=to_matrix(partners, pairs[..., : partners.shape[1]]),
        loaded=loaded.reshape(-1, d),
        weights=np.repeat(_weights(levels, has_factor), terms.shape[1]) / terms.shape[1],
    )


def _target(
    scorer: RegressionScorer, prior: GraphPrior, posterior: Posterior, suspects: Suspects, heat: float, sweeps: int
) -> tuple[MixedTarget, np.ndarray, np.ndarray]:
    """With each variable's candidates and partners, unpadded."""
    d, width, best = scorer.own, scorer.own_width, posterior.best
    may_share, shape_weights = suspects
    additive = scorer.additive(best)
    bic = np.log(additive.rows) / 2
    links = posterior.rungs.mean(0) + posterior.rungs[0]
    links = links + links.T

    slots = max(_TERMS, int(best.sum(0).max()))
    candidates = strongest(links + 5 * best, prior.constraints, min(slots, scorer.variables - 1))[:d]
    is_parent = per_candidate(candidates, best)
    is_allowed, is_required = (per_candidate(candidates, mask) for mask in prior.constraints)
    effects = additive.effects(candidates, is_parent)
    beyond = np.maximum(per_candidate(candidates, _full_gains(scorer, best)) - effects.gains + effects.costs, 0)
    beyond *= is_parent
    # Heat takes from a curve's gain, which was kept only for beating its cost.
    costs = bic + (effects.costs - bic) / heat
    edge_odds = beyond**2 / (beyond + _MIMICKED) - costs - prior.edge_penalty
    edge_odds = np.where(is_allowed, edge_odds + per_candidate(candidates, prior.log_odds), IMPOSSIBLE)

    noises = _noises(additive.values, effects.columns, is_parent)
    units = noises / (np.linalg.norm(noises, axis=1, keepdims=True) + 1e-9)
    closeness = links[:d, :d] + np.sqrt(additive.rows) * np.abs(units @ units.T) / 10
    is_possible = may_share & may_share[:, None] & ~np.eye(d, dtype=bool)
    partners = np.argsort(np.where(is_possible, -closeness, np.inf), axis=1, kind="stable")[:, :slots]
    is_listed = to_matrix(partners, np.ones(partners.shape, bool))
    # Where the additive model fits a variable badly, what it leaves says little about hidden causes.
    unlike = np.minimum(beyond.sum(1) / _UNLIKE, _MOST_UNLIKE)
    entangled = _entanglement(noises) * np.minimum(shape_weights, shape_weights[:, None])
    pair_odds = entangled - unlike - unlike[:, None] - bic - prior.edge_penalty - _PAIR_COST
    pair_odds = per_candidate(partners, np.where(is_listed & is_listed.T & is_possible, pair_odds, IMPOSSIBLE))
    factor_odds = np.where(may_share, _LOADING_ODDS - bic - unlike, IMPOSSIBLE)[:, None]

    def by_term(*parts: np.ndarray, fill: float) -> np.ndarray:
        padded = [pad_to(part, width, size, fill=fill) for part, size in zip(parts, (slots, slots, 1), strict=True)]
        return np.concatenate(padded, 1, dtype=np.float32)

    log_odds = by_term(edge_odds, pair_odds, factor_odds, fill=IMPOSSIBLE)
    urgency = by_term(per_candidate(candidates, links), per_candidate(partners, closeness), np.full((d, 1), 2), fill=0)
    values, columns = _compressed(additive.values, effects.columns, width, slots, additive.length)
    # A spare slot names the variable itself, which shares nothing with it.
    padded_partners = pad_to(partners, width, slots, fill=-1)
    target = MixedTarget(
        variables=d,
        rows=np.float32(additive.rows / heat),
        cooling=np.float32(0.4 * sweeps),
        max_parents=prior.max_parents,
        values=values,
        effects=columns,
        candidates=pad_to(np.where(candidates < d, candidates, width), width, slots, fill=width),
        partners=np.where(padded_partners < 0, np.arange(width, dtype=np.int32)[:, None], padded_partners),
        log_odds=np.where(log_odds > 0, log_odds / np.float32(heat), log_odds),
        is_required=pad_to(is_required, width, 2 * slots + 1),
        urgency=np.where(log_odds > IMPOSSIBLE, np.log(np.minimum(urgency, 2) + _RAREST), IMPOSSIBLE),
    )
    return target, candidates, partners


def _full_gains(scorer: RegressionScorer, dag: Bool[np.ndarray, "v v"]) -> Float[np.ndarray, "v v"]:
    """What each of the DAG's edges adds to its score."""
    causes, effects = np.nonzero(dag)
    children = np.r_[np.arange(scorer.own), effects]
    families = dag.T[children]
    families[scorer.own + np.arange(len(causes)), causes] = False
    views, which = np.indices((scorer.views, len(children))).reshape(2, -1)
    scores = scorer.scores(views, children[which], families[which]).reshape(scorer.views, -1)
    scores = np.logaddexp.reduce(scores.astype(float), 0)
    gains = np.zeros(dag.shape)
    gains[causes, effects] = scores[effects] - scores[scorer.own :]
    return np.nan_to_num(gains, posinf=0, neginf=0)


def _noises(values: np.ndarray, effects: np.ndarray, is_parent: Bool[np.ndarray, "d c"]) -> np.ndarray:
    noises = values.astype(float)
    for j, parents in enumerate(is_parent):
        design = effects[j, np.flatnonzero(parents)].reshape(-1, values.shape[1]).T.astype(float)
        noises[j] -= design @ np.linalg.lstsq(design, noises[j], 1e-5)[0]
    return noises


def _entanglement(noises: Float[np.ndarray, "d n"]) -> Float[np.ndarray, "d d"]:
    """Log-odds that two noises share a cause: no edge makes mixtures of skewed sources independent (Darmois, 1953).

    Five correlations of the third and fourth order are standard normal if they do not, and are taken as twice as
    wide if they do. The Bayes factor counts half, since a wrong model raises it too.
    """
    d, n = noises.shape
    scores = ndtri((np.argsort(np.argsort(noises)) + 0.5) / n)
    bases = np.linalg.qr(np.polynomial.hermite_e.hermevander(scores, 3))[0].T  # [degree, n, d]
    orders = (1, 2), (2, 1), (2, 2), (1, 3), (3, 1)
    squares = sum((n * bases[a].T @ bases[b]) ** 2 / n for a, b in orders)
    return np.minimum((squares * 3 / 8 - len(orders) * np.log(2)) / 2, _MOST_ENTANGLED).reshape(d, d)


def _compressed(values: np.ndarray, effects: np.ndarray, width: int, slots: int, length: int) -> tuple:
    """Padded, and rotated into as few rows as have the same products. So a checkpoint holds no row of the table."""
    n = values.shape[1]
    columns = np.concatenate([pad_to(values, width, n), pad_to(effects, width, slots, 2, n).reshape(-1, n)])
    is_real = columns.any(1)
    shorter = np.asarray(np.linalg.qr(columns[is_real].T.astype(float), "r")).T
    columns = np.zeros((len(columns), min(length, len(columns))), np.float32)
    columns[is_real, : shorter.shape[1]] = shorter
    # Each variable gets a little noise of its own, so that the noises' covariance has an inverse in float32.
    columns = np.c_[columns, np.sqrt(_LEAST_NOISE) * np.eye(len(columns), width)].astype(np.float32)
    return columns[:width], columns[width:].reshape(width, slots, 2, -1)


def _start(target: MixedTarget, is_parent: np.ndarray, noises: np.ndarray, is_loaded: Bool[np.ndarray, " d"]) -> Arrays:
    """With the factor along the noises' first principal axis."""
    width, slots = target.partners.shape
    is_loaded = pad_to(is_loaded, width)
    spreads = np.sqrt((noises**2).sum(1) + 1e-5)
    scaled = noises * (is_loaded / spreads)[:, None]
    variances, axes = np.linalg.eigh(scaled @ scaled.T)
    axis = axes[:, -1] * np.sign(axes[:, -1].sum())
    loadings = np.clip(axis * np.sqrt(max(variances[-1] - 0.6, 0)), -0.9, 0.9) * is_loaded
    covariance = (np.outer(loadings, loadings) + np.diag(1 - loadings**2)) * spreads * spreads[:, None]
    return {
        "age": np.int32(0),
        "parents": pad_to(is_parent, width, slots),
        "shared": np.zeros((width, width), bool),
        "loadings": (loadings * spreads).astype(np.float32),
        "noises": noises.astype(np.float32),
        "precision": np.linalg.inv(covariance).astype(np.float32),
        "log_volume": np.float32(np.linalg.slogdet(covariance)[1]),
    }


def _factor_prior(
    loaded: Int[np.ndarray, "chains draws"], likeness: Float[np.ndarray, "chains draws"], d: int, edge_penalty: float
) -> np.ndarray:
    """Turns the chains' fixed odds on each loading into a prior in which any number of them is as likely as another.

    A factor that is nearly all of one variable's noise is just that variable. Its loadings then cost what edges do.
    """
    any_number = gammaln(loaded + 1) + gammaln(d - loaded + 1) - gammaln(d + 1) - _LOADING_ODDS * loaded
    is_measured = np.interp(likeness, _ALIKE, (0, 1))
    return any_number - _FACTOR_COST * (loaded > 0) - is_measured * edge_penalty * loaded


def _weights(levels: Float[np.ndarray, " chains"], has_factor: Bool[np.ndarray, " chains"]) -> np.ndarray:
    """No move makes a factor, so the chains with one and those without are weighed by their better log-densities."""
    weights = np.zeros(len(levels))
    tops = []
    for group in (~has_factor, has_factor):
        tops.append(np.quantile(levels[group], 0.75) if group.any() else -np.inf)
        # A chain that trails its group by far is stuck.
        weights[group] = expit((levels[group] - tops[-1]) / 2 + 3)
        weights[group] /= weights[group].sum()
    share = expit((tops[1] - tops[0]) / 2)
    return weights * np.where(has_factor, share, 1 - share)
