"""ADAG: pre-train on many related tables without their graphs, then predict in one pass."""

import dataclasses
import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax.sharding import Mesh
from jaxtyping import Array, Bool, Float

from tttscl_jax.graphs._acyclicity import trace_exponential
from tttscl_jax.methods._budget import require_memory
from tttscl_jax.methods._pretraining import Pretraining
from tttscl_jax.models._adag import ADAG
from tttscl_jax.runtime._job import Job
from tttscl_jax.runtime._mesh import chunk_size, replicate, sharded_map
from tttscl_jax.scoring._linalg import dot
from tttscl_jax.simulation._domains import Family, simulate_domains
from tttscl_jax.training._loop import Schedule, train

_FOLDS = 5  # one row in five is held out
_LEARNING_RATE = 1e-2
_REFERENCE_DOMAINS, _USUAL = 5000, 0.995
SYMPTOMS = ("correlated residuals", "residuals of unequal size")


class Domains(NamedTuple):
    x: Any  # [domains, rows, variables], padded with any finite values
    row_counts: Any  # [domains]


class Trained(NamedTuple):
    parameters: Any
    limits: Any  # of each symptom: what nearly all of the training domains stay under
    rows: Any  # their usual length


def pretrain(job: Job, settings: Pretraining, domains: Domains | None = None) -> Trained:
    s, (data_key, init_key, train_key) = settings, jax.random.split(jax.random.key(settings.seed), 3)
    cells = s.domains * s.rows * s.variables if domains is None else domains.x.size
    require_memory(job.mesh, {"Use fewer domains or rows.": 12 * cells})
    if domains is None:
        with job.stage("simulation"):
            domains = Domains(simulate_domains(data_key, family(s), s.domains)[0], np.full(s.domains, s.rows))
    d = domains.x.shape[-1]
    schedule = Schedule(
        s.train_steps,
        s.batch_size,
        _LEARNING_RATE,
        penalty=_penalty(d),
        examples_at_once=chunk_size(job.mesh, 100 * d * d),
    )
    with job.stage("training"):
        state = train(job, train_key, objective, init_parameters(d, init_key), replicate(domains, job.mesh), schedule)
    some = Domains(*(part[:_REFERENCE_DOMAINS] for part in domains))
    symptoms = np.asarray(forward(job.mesh, state.parameters, some)[1])
    usual = np.quantile(symptoms, _USUAL, axis=0), np.median(some.row_counts)
    return Trained(state.parameters, *(np.asarray(part, np.float32) for part in usual))


def _penalty(variables: int) -> tuple[float, float]:
    """Rho at the first and the last step. Too little leaves weights shrunk; too much locks in a wrong order."""
    first = (5 / min(max(variables, 5), 16)) ** 4  # the squared violation grows with the number of pairs, squared
    return first, 1e6 * first


def family(settings: Pretraining) -> Family:
    return Family(**{field.name: getattr(settings, field.name) for field in dataclasses.fields(Family)})


def outline(variables: int) -> Trained:
    parameters = jax.eval_shape(lambda: init_parameters(variables, jax.random.key(0)))
    return Trained(parameters, np.zeros(len(SYMPTOMS)), np.zeros(()))


def predict(
    mesh: Mesh, trained: Trained, domains: Domains
) -> tuple[Float[np.ndarray, "m d d"], Bool[np.ndarray, "m s"]]:
    """The network's own output, and which of the `SYMPTOMS` each domain shows."""
    weights, symptoms = jax.device_get(forward(mesh, trained.parameters, domains))
    allowance = np.maximum(np.asarray(trained.rows) / domains.row_counts, 1)  # chance is larger in a short table
    return weights, symptoms > np.asarray(trained.limits) * allowance[:, None]


def objective(parameters: Any, domains: Domains, key: Array) -> tuple[Array, Array]:
    """Reconstruction of rows that the network did not see, so that fitting a domain's noise earns nothing."""
    n = domains.x.shape[1]
    pick, *draws = jnp.split(jax.random.bits(key, (1 + -(-n // _FOLDS),)), [1])
    x, count = (part[pick[0] % len(part)] for part in domains)
    is_held = (draws[0][:, None] % _FOLDS == jnp.arange(_FOLDS)).ravel()[:n]
    is_real = jnp.arange(n) < count
    centred, covariance, rows = _moments(x, is_real & ~is_held)
    weights, held = _apply(parameters, covariance, rows), centred * (is_real & is_held)[:, None]
    error = ((held - dot(held, weights)) ** 2).sum() / ((held**2).sum() + 1e-30)
    # Logarithms keep the few domains with huge variances, or many cycles, from owning the gradient.
    return jnp.log(error + 1e-9), jnp.log1p(trace_exponential(jnp.clip(weights, -2, 2) / max(1, len(weights) / 20)))


@functools.partial(jax.jit, static_argnames="variables")
def init_parameters(variables: int, key: Array) -> Any:
    return nnx.to_pure_dict(nnx.state(ADAG(variables, rngs=nnx.Rngs(key))))


@functools.partial(jax.jit, static_argnames="mesh")
def forward(mesh: Mesh, parameters: Any, domains: Domains) -> tuple[Array, Array]:
    def one(parameters: Any, domain: Domains) -> tuple[Array, Array]:
        _, covariance, rows = _moments(domain.x, jnp.arange(len(domain.x)) < domain.row_counts)
        weights = _apply(parameters, covariance, rows)
        return weights, _symptoms(covariance, weights)

    _, n, d = domains.x.shape
    return sharded_map(one, parameters, domains, mesh, chunk_size(mesh, 8 * n * d + 400 * d * d))


def _apply(parameters: Any, covariance: Array, rows: Array) -> Array:
    structure = nnx.graphdef(nnx.eval_shape(lambda: ADAG(len(covariance), rngs=nnx.Rngs(0))))
    return nnx.merge(structure, parameters)(covariance, rows)


def _moments(x: Float[Array, "n d"], chosen: Bool[Array, " n"]) -> tuple[Array, Array, Array]:
    """The table less the chosen rows' mean; their covariance; and their number."""
    rows = chosen.sum(dtype=x.dtype)
    centred = x - (x * chosen[:, None]).sum(0) / rows
    kept = centred * chosen[:, None]
    return centred, dot(kept.T, kept) / rows, rows


def _symptoms(covariance: Array, weights: Array) -> Array:
    """Under the model, residuals are uncorrelated and equally large. Both measures are then near zero."""
    eye = jnp.eye(len(weights))
    residual = dot(dot((eye - weights).T, covariance), eye - weights)
    variances = jnp.maximum(jnp.diag(residual), 1e-9 * jnp.trace(covariance) + 1e-30)
    correlations = (residual / variances) * (residual / variances[:, None]) * (1 - eye)
    return jnp.stack([correlations.max(), jnp.log(variances.mean()) - jnp.log(variances).mean()])
