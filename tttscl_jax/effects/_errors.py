"""The variance of a weighted sum of outcomes, from each row's own residual (White, 1980)."""

import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, Float

from tttscl_jax.effects._design import BLOCK_ROWS, Design, Moments
from tttscl_jax.effects._ridge import Fit
from tttscl_jax.runtime import dot, pad_to, program, sharded_map

_AT_ONCE = 32
_LEAST_FREEDOM = 2.0


def robust_variances(
    mesh: Mesh, design: Design, outcomes: np.ndarray, whole: Moments, fits: Fit, weights: Float[np.ndarray, "w k p"]
) -> tuple[Float[np.ndarray, "w k"], Float[np.ndarray, "w k"]]:
    """For k contrasts of each of w fits; and the degrees of freedom, which are few if a few rows hold the weight."""
    ways, count, size = weights.shape
    # Each is a combination of the features and the outcome, which comes last.
    of_weights = pad_to(weights.reshape(-1, size), size + 1).astype(np.float32)
    of_residuals = np.c_[-fits.coefficients, np.ones(ways, np.float32)].repeat(count, 0)
    batch = _AT_ONCE * mesh.size
    batches = np.resize(np.arange(ways * count), (-(-ways * count // batch), batch))

    sums = np.zeros((*batches.shape, 3))
    for _, block in design.blocks(outcomes):
        centred = (block - whole.means).astype(np.float32)
        table = np.c_[pad_to(centred[:, :-1], BLOCK_ROWS, size), pad_to(centred[:, -1], BLOCK_ROWS)]
        sums += [_sums(mesh, table, of_weights[own], of_residuals[own]) for own in batches]
    weighted, squares, fourths = sums.reshape(-1, 3)[: ways * count].T.reshape(3, ways, count)

    n = whole.rows
    left = np.maximum(n - 1 - fits.freedom[:, None], _LEAST_FREEDOM)
    freedoms = np.clip(squares**2 / np.maximum(fourths, 1e-30) - 1, _LEAST_FREEDOM, left)
    return weighted / n * np.maximum(1 / left, (1 + 1 / freedoms) / n), freedoms


@program()
def _sums(mesh: Mesh, table: Float[Array, "n p"], of_weights: Array, of_residuals: Array) -> Float[Array, "m 3"]:
    def for_contrast(table: Array, item: tuple[Array, Array]) -> Array:
        weights, residuals = (dot(table, combination) ** 2 for combination in item)
        return jnp.stack([(weights * residuals).sum(), weights.sum(), (weights**2).sum()])

    return sharded_map(for_contrast, table, (of_weights, of_residuals), mesh)
