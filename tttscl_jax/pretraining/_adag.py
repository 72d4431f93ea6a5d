"""ADAG: pre-train on many related tables without their graphs, then predict in one pass."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, Bool, Float

from tttscl_jax.graphs import trace_exponential
from tttscl_jax.models import ADAG, Recipe
from tttscl_jax.pretraining._settings import Pretraining
from tttscl_jax.runtime import Job, chunk_size, dot, program, replicate, require_memory, sharded_map
from tttscl_jax.simulation import Family, simulate_domains
from tttscl_jax.training import Learner, Schedule, drawn_batches, train

_FOLDS = 5  # one row in five is held out
_LEARNING_RATE = 1e-2
_REFERENCE_DOMAINS, _USUAL = 5000, 0.995
_MIXED_UNITS = 0.4  # of the second symptom: as when half the noises have 2.5 times the spread of the rest
SYMPTOMS = ("correlated residuals", "residuals of unequal size")


class Domains(NamedTuple):
    x: Any  # [domains, rows, variables], padded with any finite values
    row_counts: Any  # [domains]


def pretrain(job: Job, settings: Pretraining, domains: Domains | None = None) -> dict[str, Any]:
    """The model as it is stored, under the names that `outline` lists."""
    s = settings
    data_key, init_key, train_key = jax.random.split(jax.random.key(s.seed), 3)
    cells = s.domains * s.rows * s.variables if domains is None else domains.x.size
    require_memory(job.mesh, {"Use fewer domains or rows.": 12 * cells})
    if domains is None:
        with job.stage("simulation"):
            x = np.asarray(simulate_domains(data_key, family(s), s.domains)[0])
            domains = Domains(x, np.full(s.domains, s.rows))
    d = domains.x.shape[-1]
    at_once = chunk_size(job.mesh, 100 * d * d)
    schedule = Schedule(s.train_steps, s.batch_size, _LEARNING_RATE, penalty=_penalty(d), examples_at_once=at_once)
    with job.stage("training"):
        recipe = Recipe(ADAG, (d,))
        start = recipe.initial_parameters(init_key)
        learner = Learner(recipe, start, drawn_batches(_example, replicate(domains, job.mesh)), _reconstruction_loss)
        parameters = train(train_key, learner, schedule, job=job).parameters
    some = Domains(*(part[:_REFERENCE_DOMAINS] for part in domains))
    symptoms = np.asarray(forward(job.mesh, parameters, some)[1])
    _warn_of_units(job, symptoms)
    return {
        "parameters": parameters,
        "limits": np.quantile(symptoms, _USUAL, axis=0).astype(np.float32),
        "rows": np.asarray(np.median(some.row_counts), np.float32),
    }


def _penalty(variables: int) -> tuple[float, float]:
    """Rho at the first and the last step. Too little leaves weights shrunk; too much locks in a wrong order."""
    first = (5 / min(max(variables, 5), 16)) ** 4  # the squared violation grows with the number of pairs, squared
    return first, 1e6 * first


def family(settings: Pretraining) -> Family:
    return Family(**{field.name: getattr(settings, field.name) for field in dataclasses.fields(Family)})


def outline(variables: int) -> dict[str, Any]:
    return {
        "parameters": Recipe(ADAG, (variables,)).outline(),
        "limits": np.zeros(len(SYMPTOMS)),  # of each symptom: what nearly all of the training domains stay under
        "rows": np.zeros(()),  # their usual length
    }


def predict(
    job: Job, trained: dict[str, Any], domains: Domains
) -> tuple[Float[np.ndarray, "m d d"], Bool[np.ndarray, "m s"]]:
    """The network's own output, and which of the `SYMPTOMS` each domain shows."""
    weights, symptoms = jax.device_get(forward(job.mesh, trained["parameters"], domains))
    _warn_of_units(job, symptoms)
    allowance = np.maximum(trained["rows"] / domains.row_counts, 1)  # chance is larger in a short table
    return weights, symptoms > trained["limits"] * allowance[:, None]


def _warn_of_units(job: Job, symptoms: np.ndarray) -> None:
    """The stored limits say only what is unlike the training domains, and those may have had mixed units too."""
    if np.median(symptoms[:, 1]) > _MIXED_UNITS:
        job.warn(
            "The variables' noises differ widely in size, as when columns are in different units. ADAG takes "
            "directions from their being equal, so its edges may be reversed. Use one unit, or `discover`."
        )


def _example(domains: Domains, key: Array) -> tuple[tuple[Array, Array], Array]:
    """A random domain: the moments of the rows that the network sees, and the rows that are held out."""
    n = domains.x.shape[1]
    pick, folds = jnp.split(jax.random.bits(key, (1 + -(-n // _FOLDS),)), [1])
    x, count = (part[pick[0] % len(part)] for part in domains)
    is_held = (folds[:, None] % _FOLDS == jnp.arange(_FOLDS)).ravel()[:n]
    is_real = jnp.arange(n) < count
    centred, covariance, rows = _moments(x, is_real & ~is_held)
    return (covariance, rows), centred * (is_real & is_held)[:, None]


def _reconstruction_loss(weights: Array, held: Array) -> tuple[Array, Array]:
    """On rows that the network did not see, so that fitting a domain's noise earns nothing."""
    error = ((held - dot(held, weights)) ** 2).sum() / ((held**2).sum() + 1e-30)
    # Logarithms keep the few domains with huge variances, or many cycles, from owning the gradient.
    return jnp.log(error + 1e-9), jnp.log1p(trace_exponential(jnp.clip(weights, -2, 2) / max(1, len(weights) / 20)))


@program()
def forward(mesh: Mesh, parameters: Any, domains: Domains) -> tuple[Array, Array]:
    _, n, d = domains.x.shape

    def one(parameters: Any, domain: Domains) -> tuple[Array, Array]:
        _, covariance, rows = _moments(domain.x, jnp.arange(n) < domain.row_counts)
        weights = Recipe(ADAG, (d,))(parameters, (covariance, rows))
        return weights, _symptoms(covariance, weights)

    return sharded_map(one, parameters, domains, mesh, chunk_size(mesh, 8 * n * d + 400 * d * d))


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
