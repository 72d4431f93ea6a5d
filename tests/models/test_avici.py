import jax
import numpy as np
import pytest
from flax import nnx

from tttscl_jax.models import AVICI, PAIR_STATISTICS, Execution, Recipe, make_inputs, starting_parameters


def network(execution, is_paired):
    """With every parameter disturbed, since the paired head starts at zero."""
    recipe, rng = Recipe(AVICI, ("small", PAIR_STATISTICS * is_paired, 0, execution)), np.random.default_rng(0)
    parameters = starting_parameters(recipe.outline(), rng)
    parameters = jax.tree.map(lambda p: p + rng.normal(0, 0.05, p.shape).astype(np.float32), parameters)
    return jax.jit(lambda x, **masks: recipe(parameters, make_inputs(x, pairs=is_paired, **masks)))


@pytest.mark.parametrize("is_paired", [False, True])
def test_equivariant_to_columns_and_invariant_to_rows_and_padding(is_paired, rng):
    logits, x = network(Execution(), is_paired), rng.normal(size=(40, 5)).cumsum(1)
    base, columns = np.asarray(logits(x)), rng.permutation(5)
    assert np.abs(base - base.T).max() > 0.01
    np.testing.assert_allclose(logits(x[:, columns]), base[columns][:, columns], atol=1e-3)
    np.testing.assert_allclose(logits(rng.permutation(x)), base, atol=1e-3)
    padded = np.pad(x, ((0, 9), (0, 2)), constant_values=rng.normal(size=(2, 2)) * 50)
    masked = logits(padded, is_row=np.arange(49) < 40, is_variable=np.arange(7) < 5)
    np.testing.assert_allclose(masked[:5, :5], base, atol=1e-3)


def test_bfloat16_and_rematerialisation_compute_the_same_network(rng):
    x = rng.normal(size=(40, 5))
    fast = network(Execution("bfloat16", rematerialize=True), False)(x)
    assert fast.dtype == np.float32
    np.testing.assert_allclose(fast, network(Execution(), False)(x), atol=0.15)


def test_the_published_size_has_the_published_parameter_count():
    model = nnx.eval_shape(lambda: AVICI("published", has_own_norms=True, rngs=nnx.Rngs(0)))
    assert sum(p.size for p in jax.tree.leaves(nnx.state(model))) == pytest.approx(4.27e6, abs=5e3)


def test_statistics_of_degenerate_columns_are_finite(rng):
    a = rng.normal(size=30)
    assert np.isfinite(jax.jit(lambda x: make_inputs(x, pairs=True).pairs)(np.c_[a, a, a > 0, 0 * a])).all()


@pytest.mark.parametrize("pair_features", [0, PAIR_STATISTICS])
def test_parameters_drawn_on_the_host_are_distributed_as_flaxs(pair_features, rng):
    recipe = Recipe(AVICI, ("tiny", pair_features))
    ours, theirs = (
        starting_parameters(recipe.outline(), rng),
        nnx.to_pure_dict(nnx.state(AVICI(*recipe.arguments, rngs=nnx.Rngs(0)))),
    )
    for (path, a), b in zip(jax.tree.leaves_with_path(ours), jax.tree.leaves(theirs), strict=True):
        tolerance = 5 * b.std() / b.size**0.5
        assert abs(a.mean() - b.mean()) <= tolerance and abs(a.std() - b.std()) <= tolerance, path


def test_the_gradient_is_finite_however_the_compiler_rounds(rng):
    """Unoptimised, XLA rounds two copies of the pooled values differently, which made `max`'s gradient 0 / 0."""
    recipe = Recipe(AVICI, ("tiny",))
    arguments = starting_parameters(recipe.outline(), rng), rng.normal(size=(8, 16, 8)).astype(np.float32)
    gradient = jax.jit(jax.grad(lambda p, x: jax.vmap(lambda x: recipe(p, make_inputs(x)))(x).mean()))
    unoptimised = gradient.lower(*arguments).compile({"xla_backend_optimization_level": 0})
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(unoptimised(*arguments)))
