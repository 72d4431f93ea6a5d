"""The fitted causal model in the user's own names and units, as a NumPyro model."""

from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from tttscl_jax.runtime import take
from tttscl_jax.scoring import SIM, Conditional, conditional, draw, log_density

_conditional = jax.jit(conditional, static_argnums=0)
_draw = jax.jit(draw)
_log_density = jax.jit(log_density)


class Fitted(NamedTuple):
    sim: SIM
    units: np.ndarray  # [2, d]: each variable's mean and scale


def decimals(scale: float, is_whole: bool = False) -> int:
    """Rounding to these takes float32's error out of an ordered variable, so that a zero or a count is exact."""
    return 0 if is_whole else 4 - int(np.floor(np.log10(scale)))


def _has_whole_steps(fitted: Fitted, j: int) -> bool:
    mean, scale = fitted.units[:, j]
    values = mean + scale * np.asarray(fitted.sim.encoder.steps.values[j], float)
    return bool(np.abs(values - values.round()).max() < 1e-4 * min(scale, 1000))


def causal_model(fitted: Fitted, names: list[str], categories: dict[str, list[Any]]) -> None:
    """Samples each variable, in causal order, at a site with its name."""
    sim = fitted.sim
    columns: dict[int, jax.Array] = {}
    for j in np.asarray(sim.order).tolist():
        own = take(sim.mechanisms, j)
        values = [columns[i] if used else 0.0 for i, used in zip(own.parents.tolist(), own.used, strict=True)]
        parents = jnp.stack(jnp.broadcast_arrays(*values))
        given = _conditional(sim.model, sim.encoder, j, own, parents.reshape(len(parents), -1))

        labels: Any = categories.get(names[j])
        if labels:
            labels = jnp.arange(len(labels)) if isinstance(labels[0], str) else jnp.array(labels)
        is_ordered = sim.model.has_steps and sim.encoder.steps.count[j] > 0
        digits = decimals(fitted.units[1, j], _has_whole_steps(fitted, j)) if is_ordered else None
        variable = _Variable(given, parents.shape[1:], jnp.asarray(fitted.units[:, j]), labels, digits)
        columns[j] = variable.standardized(numpyro.sample(names[j], variable))


class _Variable(dist.Distribution):
    """`scoring.draw` and its density, in the user's units or labels. Synthesis and the report use the same."""

    arg_constraints: ClassVar[dict] = {}
    support = dist.constraints.real
    pytree_data_fields = ("given", "units", "labels")
    pytree_aux_fields = ("digits",)

    def __init__(
        self, given: Conditional, shape: tuple, units: jax.Array, labels: jax.Array | None, digits: int | None
    ) -> None:
        self.given = given
        self.units = units
        self.labels = labels
        self.digits = digits  # of an ordered variable
        super().__init__(shape, validate_args=False)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> jax.Array:
        shape = sample_shape + self.batch_shape
        values = _draw(self._rows(shape), jax.random.normal(key, shape).ravel()).reshape(shape)
        if self.labels is not None:
            return self.labels[values.round().clip(0).astype(int)]
        values = self.units[0] + self.units[1] * values
        return values if self.digits is None else values.round(self.digits) + 0

    def log_prob(self, value: Any, intermediates: Any = None) -> jax.Array:
        shape = jnp.broadcast_shapes(jnp.shape(value), self.batch_shape)
        values = jnp.broadcast_to(self.standardized(value), shape).ravel()
        return _log_density(self._rows(shape), values).reshape(shape) - jnp.log(self.units[1]) * (self.digits is None)

    def standardized(self, value: Any) -> jax.Array:
        """As the mechanisms were fitted: a standardised number, or the nearest label's code."""
        if self.labels is not None:
            return jnp.abs(jnp.asarray(value)[..., None] - self.labels).argmin(-1).astype(float)
        return (jnp.asarray(value, float) - self.units[0]) / self.units[1]

    def _rows(self, shape: tuple[int, ...]) -> Conditional:
        """A row for each cell of `shape`."""
        rows = np.broadcast_to(np.arange(len(self.given.mean)).reshape(self.batch_shape), shape).ravel()
        by_row = {name: getattr(self.given, name) for name in ("mean", "scale", "probabilities", "stray_odds")}
        return self.given._replace(**take(by_row, rows))
