"""Random keys that live on the host, as two words. Splitting one of JAX's would compile a program in every process."""

import jax
import numpy as np
from jaxtyping import Array, ArrayLike


def host_key(seed: int) -> np.ndarray:
    return np.random.SeedSequence(seed).generate_state(2)


def subkey(key: np.ndarray, purpose: str) -> np.ndarray:
    """An independent key for each purpose, whichever others are asked for."""
    return np.random.SeedSequence(key.tolist(), spawn_key=tuple(purpose.encode())).generate_state(2)


def host_rng(key: np.ndarray) -> np.random.Generator:
    return np.random.default_rng(key)


def device_key(key: ArrayLike) -> Array:
    """JAX's key with the same words, for use inside a program."""
    return jax.random.wrap_key_data(jax.numpy.asarray(key), impl="threefry2x32")


def systematic_sample(rng: np.random.Generator, weights: np.ndarray, count: int) -> np.ndarray:
    """Sorted indices, each of which occurs within one of its expected number of times."""
    totals = np.cumsum(weights, dtype=float)
    return np.searchsorted(totals, (rng.random() + np.arange(count)) / count * totals[-1], "right")
