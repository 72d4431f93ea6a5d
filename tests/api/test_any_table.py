"""At the defaults, any small table gives valid probabilities or an `InputError`, and nothing else.

Set TTTSCL_TABLES to try more of them.
"""

import contextlib
import os

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import tttscl_jax
from tttscl_jax.api._planning import plan_run
from tttscl_jax.posterior import views_of
from tttscl_jax.runtime import Job

pytestmark = [pytest.mark.usefixtures("one_device"), pytest.mark.filterwarnings("error::RuntimeWarning")]
WHOLE_RUNS = int(os.environ.get("TTTSCL_TABLES", 4))

KINDS = [
    lambda rng, z: z,
    lambda rng, z: z,
    lambda rng, z: np.exp(3 * z),
    lambda rng, z: z * 10.0 ** rng.choice([-200, 200]),
    lambda rng, z: 1e9 + z.round(1),
    lambda rng, z: z.round().clip(-2, 2),
    lambda rng, z: rng.poisson(np.exp(z.clip(-3, 3))),
    lambda rng, z: np.maximum(z - rng.choice([0, 2]), 0),
    lambda rng, z: z > rng.choice([0, 2]),
    lambda rng, z: np.array(["low", "mid", "top"])[np.digitize(z, [-0.5, 0.5])],
    lambda rng, z: z.cumsum(),
    lambda rng, z: np.sin(np.arange(len(z)) / rng.uniform(3, 30)),
]


def numbers(table):
    return table.select_dtypes(["number", "bool"]).astype(float)


def far_cells(rng, table):
    values = numbers(table)
    return table.assign(**values.mask(rng.random(values.shape) < 0.02, rng.choice([-999, 1e4, 1e30, -1e300])))


FLAWS = [
    far_cells,
    lambda rng, t: t.mask(rng.random(t.shape) < rng.choice([0.02, 0.3, 0.7])),
    lambda rng, t: t.assign(b=t.b.mask(t.a.rank() > len(t) / 2)),
    lambda rng, t: t.assign(copy=t.a, constant=1),
    lambda rng, t: t.assign(total=numbers(t).sum(axis=1)),
    lambda rng, t: t.assign(**{f"is_{k}": (t.a.rank(method="first") % 3 == k) for k in range(3)}),
    lambda rng, t: pd.concat([t, t], ignore_index=True),
    lambda rng, t: t.sample(frac=2, replace=True, random_state=rng),
    lambda rng, t: t.iloc[np.where(rng.random(len(t)) < 0.5, 0, np.arange(len(t)))],
    lambda rng, t: t.sort_values(["b", "a"]),
]

FEATURES = [
    lambda rng, t: (t, {}),
    lambda rng, t: (t, {}),
    lambda rng, t: (t, {"lags": int(rng.integers(1, 3))}),
    lambda rng, t: (
        t.assign(who=np.arange(len(t)) % 6, arm=np.arange(len(t)) % 2),
        {"lags": 1, "subject": "who"},
    ),
    lambda rng, t: (t.assign(n=rng.integers(3, size=len(t))), {"weights": "n"}),
    lambda rng, t: (t, {"context": ["a"]}),
    lambda rng, t: (t, {"interventions": rng.choice(["", "", "a", "b"], len(t)).tolist()}),
    lambda rng, t: (t, {"required": [("a", "b")]}),
]


def drawn(seed):
    rng = np.random.default_rng(seed)
    n, d = rng.choice([10, 14, 40, 120]), rng.integers(2, 5)
    z = rng.normal(size=(n, d))
    for j in range(1, d):
        z[:, j] = rng.choice([0, 1, 1]) * z[:, rng.integers(j)] + rng.choice([1, 1, 1e-4]) * z[:, j]
    table = pd.DataFrame({name: rng.choice(KINDS)(rng, column) for name, column in zip("abcd", z.T, strict=False)})
    with np.errstate(all="ignore"):
        for flaw in rng.choice(FLAWS, rng.integers(4), replace=False):
            table = flaw(rng, table)
    return rng.choice(FEATURES)(rng, table)


@pytest.mark.parametrize("seed", range(WHOLE_RUNS))
def test_a_run_gives_probabilities_or_refuses(seed, tmp_path):
    table, keywords = drawn(seed)
    try:
        result = tttscl_jax.discover(table, **keywords)
    except tttscl_jax.InputError:
        with pytest.raises(tttscl_jax.InputError):  # at once, and not after the work
            plan_run(table, own={}, **keywords)
        return
    for p in (result.edge_probabilities, result.hidden_probabilities, result.ancestor_probabilities):
        assert p is None or ((p >= 0) & (p <= 1)).all(axis=None)
    assert nx.is_directed_acyclic_graph(result.dag)
    result.save(tmp_path)
    loaded = tttscl_jax.Result.load(tmp_path, data=table)
    np.testing.assert_array_equal(loaded._sample.data.x, result._sample.data.x)


def test_many_more_are_read_and_checked():
    """All that comes before the device, which needs no compilation."""
    usable, tried = 0, 75 * WHOLE_RUNS
    for seed in range(1000, 1000 + tried):
        table, keywords = drawn(seed)
        with contextlib.suppress(tttscl_jax.InputError):
            rng = np.random.default_rng(seed)
            run = plan_run(table, own={}, **keywords)
            for view in views_of(Job().quiet(), rng, run.data, run.parts)[0]:
                assert np.isfinite(view.data.problem(rng).within_reach()).all() and view.inflation >= 1, seed
            usable += 1
    assert usable > tried / 2
