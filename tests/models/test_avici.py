import jax
import numpy as np
import pytest
from flax import nnx

from tttscl_jax.models._avici import AVICI, SIZES, Execution
from tttscl_jax.models._pairs import PAIR_STATISTICS, pair_statistics


def network(execution, is_paired):
    """With every parameter disturbed, since the paired head starts at zero."""
    structure, parameters = nnx.split(AVICI(SIZES["small"], execution, PAIR_STATISTICS * is_paired, rngs=nnx.Rngs(0)))
    rng = np.random.default_rng(0)
    parameters = jax.tree.map(lambda p: np.asarray(p) + rng.normal(0, 0.05, p.shape).astype(np.float32), parameters)

    @jax.jit
    def logits(x):
        cells = jax.numpy.stack([x, 0 * x], -1)
        return nnx.merge(structure, parameters)(cells, pair_statistics(x) if is_paired else None)

    return logits


@pytest.mark.parametrize("is_paired", [False, True])
def test_equivariant_to_columns_and_invariant_to_rows(is_paired, rng):
    logits, x = network(Execution(), is_paired), rng.normal(size=(40, 5)).cumsum(1)
    base, columns = np.asarray(logits(x)), rng.permutation(5)
    assert np.abs(base - base.T).max() > 0.01
    np.testing.assert_allclose(logits(x[:, columns]), base[columns][:, columns], atol=1e-3)
    np.testing.assert_allclose(logits(rng.permutation(x)), base, atol=1e-3)


def test_bfloat16_and_rematerialisation_compute_the_same_network(rng):
    x = rng.normal(size=(40, 5))
    fast = network(Execution("bfloat16", rematerialize=True), False)(x)
    assert fast.dtype == np.float32
    np.testing.assert_allclose(fast, network(Execution(), False)(x), atol=0.15)


def test_the_published_size_has_the_published_parameter_count():
    model = nnx.eval_shape(lambda: AVICI(SIZES["published"], Execution(), rngs=nnx.Rngs(0)))
    assert sum(p.size for p in jax.tree.leaves(nnx.state(model))) == pytest.approx(4.27e6, rel=0.005)


def test_statistics_of_degenerate_columns_are_finite(rng):
    a = rng.normal(size=30)
    assert np.isfinite(jax.jit(pair_statistics)(np.c_[a, a, a > 0, 0 * a])).all()
