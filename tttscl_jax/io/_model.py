"""The fitted causal model in the user's own names and units, as a NumPyro model and as a file."""

import dataclasses
import typing
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from tttscl_jax.io._folders import array_file
from tttscl_jax.scoring import SIM
from tttscl_jax.scoring._features import Encoder, decode, encode
from tttscl_jax.scoring._noise import FAMILIES, families
from tttscl_jax.scoring._score import Mechanism, take
from tttscl_jax.scoring._sim import conditional
from tttscl_jax.scoring._stats import Model


class Fitted(NamedTuple):
    sim: SIM
    units: np.ndarray  # [2, d]: each variable's mean and scale


def causal_model(fitted: Fitted, names: list[str], categories: dict[str, list[Any]]) -> None:
    """Samples each variable, in causal order, at a site with its name."""
    sim = jax.tree.map(jnp.asarray, fitted.sim)
    columns: dict[int, jax.Array] = {}
    for j in np.asarray(fitted.sim.order).tolist():
        own, (mean, scale) = take(fitted.sim.mechanisms, j), fitted.units[:, j]
        parents = jnp.broadcast_arrays(
            *(columns[i] if used else 0.0 for i, used in zip(own.parents.tolist(), own.used, strict=True))
        )
        shape, encoder = parents[0].shape, take(sim.encoder, j)
        centre, spread, probabilities = _conditional(sim, own, encoder, jnp.stack(parents).reshape(len(parents), -1))
        if labels := categories.get(names[j]):
            values = jnp.arange(len(labels)) if isinstance(labels[0], str) else jnp.array(labels)
            drawn = numpyro.sample(names[j], _Labelled(probabilities[:, : len(labels)].reshape(*shape, -1), values))
            columns[j] = _code(values, drawn).astype(float)
        else:
            noise = families(jnp.full(FAMILIES, own.continuous.scale))[own.continuous.family]
            place = dist.transforms.AffineTransform(centre.reshape(shape), spread.reshape(shape))
            steps = [place, _Unwarp(encoder, jnp.asarray(own.view)), dist.transforms.AffineTransform(mean, scale)]
            drawn = numpyro.sample(
                names[j], dist.TransformedDistribution(noise.expand(shape), steps, validate_args=False)
            )
            columns[j] = (jnp.asarray(drawn, float) - mean) / scale


_conditional = jax.jit(conditional)


def _code(values: jax.Array, value: Any) -> jax.Array:
    return jnp.abs(jnp.asarray(value)[..., None] - values).argmin(-1)


class _Labelled(dist.Distribution):
    """A categorical distribution over the user's own numbers."""

    arg_constraints: ClassVar[dict] = {}
    support = dist.constraints.real
    pytree_data_fields = ("codes", "values")

    def __init__(self, probabilities: jax.Array, values: jax.Array) -> None:
        self.codes, self.values = dist.Categorical(probabilities, validate_args=False), values
        super().__init__(self.codes.batch_shape, validate_args=False)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> jax.Array:
        return self.values[self.codes.sample(key, sample_shape)]

    def log_prob(self, value: Any, intermediates: Any = None) -> jax.Array:
        return self.codes.log_prob(_code(self.values, value))


class _Unwarp(dist.transforms.Transform):
    """From the view in which a variable was fitted to its standardised value."""

    def __init__(self, encoder: Encoder, view: Any) -> None:
        self.encoder, self.view = encoder, view

    def __call__(self, x: Any) -> jax.Array:
        return decode(self.encoder, self.view, x.ravel()).reshape(x.shape)

    def _inverse(self, y: Any) -> jax.Array:
        return encode(self.encoder, jnp.ravel(y))[0][self.view, 0].reshape(jnp.shape(y))

    def log_abs_det_jacobian(self, x: Any, y: Any, intermediates: Any = None) -> jax.Array:
        return -encode(self.encoder, jnp.ravel(y))[1][self.view].reshape(jnp.shape(y))

    def tree_flatten(self) -> tuple:
        return (self.encoder, self.view), (("encoder", "view"), {})


def model_file(fitted: Fitted) -> bytes:
    """An .npz archive, with each array under its path of field names."""
    arrays = {jax.tree_util.keystr(path)[1:]: leaf for path, leaf in jax.tree.leaves_with_path(fitted)}
    arrays |= {f"sim.model.{name}": value for name, value in dataclasses.asdict(fitted.sim.model).items()}
    return array_file(np.savez_compressed, **arrays)


def read_model(arrays: dict[str, np.ndarray]) -> Fitted:
    def build(kind: Any, path: str) -> Any:
        if path in arrays or not any(name.startswith(f"{path}.") for name in arrays):
            return arrays.get(path)
        kind = next(iter(typing.get_args(kind)), kind)  # past "| None"
        return kind(**{name: build(part, f"{path}.{name}") for name, part in typing.get_type_hints(kind).items()})

    model = Model(**{field.name: arrays[f"sim.model.{field.name}"].item() for field in dataclasses.fields(Model)})
    parts = arrays["sim.order"], build(Encoder, "sim.encoder"), build(Mechanism, "sim.mechanisms")
    return Fitted(SIM(model, *parts), arrays["units"])
