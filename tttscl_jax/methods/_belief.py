"""What is believed of the graph: one search, and further ones where conditions or hidden causes call for them."""

import numpy as np

from tttscl_jax.graphs import decode_dag, greedy_dag
from tttscl_jax.methods._doubt import Belief, search_once
from tttscl_jax.methods._evidence import Evidence
from tttscl_jax.methods._experiments import conditions_of, cut_links, is_cut, keeps_causes, softened, within_conditions
from tttscl_jax.methods._hidden import Hidden, groups_of, seek_hidden, surviving, surviving_draws, with_hidden
from tttscl_jax.methods._parts import Parts
from tttscl_jax.methods._settings import Settings
from tttscl_jax.runtime import Job, host_rng, subkey

_MOST_FACTORS = 2
_SOME_LOADING = 0.3


def believe(job: Job, key: np.ndarray, evidence: Evidence, settings: Settings, parts: Parts) -> Belief:
    data = evidence.data
    conditions = conditions_of(data)
    if conditions is None or data.intervened is None:
        belief = search_once(job, key, evidence, settings, parts)
    else:
        belief = _with_soft_targets(job, key, evidence, settings, parts, conditions)
        evidence = evidence._replace(data=softened(data, belief.soft))
    if conditions is None or belief.doubts["fit"] < 0.5 or parts.score is not None:
        return _with_hidden_causes(job, key, evidence, settings, parts, belief)

    # The conditions may change more than the model can describe. Links that hold within each do not depend on that.
    within = evidence._replace(data=within_conditions(evidence.data, conditions))
    with job.again("within"):
        second = search_once(job, subkey(key, "within"), within, settings, parts)
        second = _with_hidden_causes(job, subkey(key, "within"), within, settings, parts, second)
    share = np.full((len(data.names), 1), belief.doubts["fit"] / 2)
    share[[*data.contexts, *data.having("regime")]] = 0
    ensemble = (1 - share) * belief.ensemble + share * second.ensemble
    return belief._replace(ensemble=ensemble, hidden=second.hidden)


def _with_soft_targets(
    job: Job, key: np.ndarray, evidence: Evidence, settings: Settings, parts: Parts, conditions: np.ndarray
) -> Belief:
    """A target is soft if its causes still act where it was set. Where the data is silent, it is hard, as stated."""
    data = evidence.data
    assert data.intervened is not None
    d = data.own
    links = cut_links(data, conditions)
    is_open = data.intervened[:, :d].any(0) & ~data.intervened[:, :d].all(0) & ~is_cut(links) & (parts.score is None)

    def search_with(is_soft: np.ndarray) -> Belief:
        belief = search_once(job, key, evidence._replace(data=softened(data, is_soft)), settings, parts)
        return belief._replace(soft=is_soft)

    trial = search_with(is_open)
    if not is_open.any() or (is_open & keeps_causes(links, trial.found.posterior.rungs[0][:d, :d])).any():
        return trial
    with job.again("hard"):
        return search_with(np.zeros(d, bool))


def _with_hidden_causes(
    job: Job, key: np.ndarray, evidence: Evidence, settings: Settings, parts: Parts, belief: Belief
) -> Belief:
    if not settings.hidden_causes or parts.score is not None:  # a user's score has no place for one
        return belief
    data = evidence.data
    misfit = max(belief.doubts[sign] for sign in ("fit", "dependent_rows"))
    with job.stage("hidden"):
        mixed = seek_hidden(job, subkey(key, "hidden"), data, belief.found, settings, evidence.inflation, misfit)
    if mixed is None:
        return belief
    # These chains are cold. Where the model is in doubt, the discounted search keeps up to half of the say.
    say = belief.doubts["overall"] / 2
    ensemble = say * belief.ensemble + (1 - say) * surviving(belief.ensemble, mixed)
    ensemble = belief.found.prior.constraints.impose(ensemble)
    rng = host_rng(subkey(key, "draws"))
    draws = surviving_draws(rng, belief.draws, mixed)
    chance = float(mixed.mean(mixed.has_factor))
    if chance <= 0.5 or len(data.having("hidden")) == _MOST_FACTORS:
        shared = mixed.mean(mixed.shared) * (1 - misfit / 2)  # what a wrong model leaves over can pass for one
        hidden = Hidden.none(data.own)._replace(probabilities=shared, groups=groups_of(shared))
        return belief._replace(ensemble=ensemble, draws=draws, hidden=hidden)

    # A factor misleads the search everywhere, so with a draw of it as a column, the search starts over.
    reach = mixed.mean(mixed.loaded) > _SOME_LOADING * chance
    with job.stage("hidden"):
        dag = greedy_dag(decode_dag(mixed.mean(mixed.edges)), settings.max_parents)
        completed = with_hidden(job, subkey(key, "factor"), data, dag, reach[None], settings)
    with job.again("factor"):
        key, evidence = subkey(key, "again"), evidence._replace(data=completed)
        second = search_once(job, key, evidence, settings, parts)
        second = _with_hidden_causes(job, key, evidence, settings, parts, second)
    d = len(ensemble)
    loaded = second.found.posterior.rungs[0][d, : data.own]
    rest = second.hidden or Hidden.none(data.own)
    unshared = (1 - rest.probabilities) * (1 - chance * np.outer(loaded, loaded) * (1 - np.eye(data.own)))
    factors = np.r_[loaded[None] > 0.5, rest.factors]
    # If the table is still in doubt, the draw may have been wrong, and so the first search keeps a say.
    share = chance * (1 - second.doubts["overall"] / 2)
    edges = second.draws.edges
    with_factor = second.draws._replace(edges=edges[:, :d, :d]).with_factor(edges[:, d, : data.own])
    return second._replace(
        draws=draws.mixed(with_factor, share, rng),
        ensemble=share * second.ensemble[:d, :d] + (1 - share) * ensemble,
        first_rungs=belief.first_rungs,
        soft=belief.soft,
        hidden=Hidden(1 - unshared, factors[factors.sum(1) > 1], rest.groups),
    )
