"""The shortcuts that wide tables take."""

import jax
import numpy as np

from tttscl_jax import scoring
from tttscl_jax.graphs import Constraints
from tttscl_jax.scoring._families import fit_batch
from tttscl_jax.search import _table


def test_a_program_with_fewer_slots_builds_the_same_table(job, monkeypatch):
    x = np.tanh(np.random.default_rng(0).uniform(-1, 1, (200, 6)).cumsum(1))
    stats = scoring.prepare(x, "adaptive", "adaptive")
    candidates = np.array([np.delete(np.arange(6), j) for j in range(6)], np.int32)
    whole = _table.build_table(job, "scoring", stats, candidates, Constraints.none(6))
    monkeypatch.setattr(_table, "_CELLS_WORTH_A_COMPILATION", 0)
    narrow = _table.build_table(job, "scoring", stats, candidates, Constraints.none(6))
    np.testing.assert_allclose(narrow.scores, whole.scores, atol=0.02)


def test_scoring_a_batch_does_not_copy_the_gram_matrix(job):
    d = 1000
    stats = scoring.prepare(np.random.default_rng(0).normal(size=(1100, d)), "linear", "fitted", max_parents=2)
    families = np.zeros(4, np.int32), np.arange(4), np.eye(4, d, 1, bool)
    leaves, structure = jax.tree.flatten(stats)  # the type checker would refuse a Stats of placeholders
    compiled = (
        jax.jit(lambda *leaves: fit_batch(job.mesh, jax.tree.unflatten(structure, leaves), families))
        .lower(*leaves)
        .compile()
    )
    assert compiled.memory_analysis().temp_size_in_bytes < stats.gram.covariance.nbytes
