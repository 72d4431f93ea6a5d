"""Every program of every preset lowers for CUDA and TPU. That proves lowering, and nothing about running.

Each run is a rehearsal, in which the programs give zeros.
"""

import jax
import numpy as np
import pytest
from jax._src.cudnn import fused_attention_stablehlo

import tttscl_jax
from tttscl_jax.api._planning import plan_run
from tttscl_jax.effects import Effects, Question, sample_of
from tttscl_jax.graphs import Constraints, Draws, ForbiddenPaths, Limits
from tttscl_jax.learner import _plan
from tttscl_jax.runtime import Job, _executables
from tttscl_jax.runtime._rehearsal import rehearse
from tttscl_jax.settings import PRESETS
from tttscl_jax.tables import Data

LOWERED = {}  # by call, so that tables of one standard size lower each program once


def lower(jitted, placeholders, platforms):
    unchecked = [
        jax.export.DisabledSafetyCheck.custom_call(f"__cudnn$fmha{name}") for name in ("Softmax", "SoftmaxBackward")
    ]
    unchecked.append(jax.export.DisabledSafetyCheck.custom_call("CustomSPMDPartitioning"))
    return jax.export.export(jitted, platforms=platforms, disabled_checks=unchecked)(*placeholders)


@pytest.fixture
def programs(monkeypatch, one_device):
    """Gains the name and the text of each program that a run calls."""
    texts = []

    def lower_only(function, mesh, donate, effort, *signature):
        call = function, signature
        if call not in LOWERED:
            jitted, placeholders, structures = _executables.flat_jit(function, mesh, None, *signature[:3])
            is_fused = "fused_attention=True" in repr(signature[0])
            exported = lower(jitted, placeholders, ["cuda"] if is_fused else ["cuda", "tpu"])
            LOWERED[call] = exported.mlir_module(), (structures[0], [(a.shape, a.dtype) for a in exported.out_avals])
        texts.append((function.__name__, LOWERED[call][0]))
        return _executables.Executable(LOWERED[call][1], None)

    monkeypatch.setattr(_executables, "load", lower_only)
    monkeypatch.setattr(fused_attention_stablehlo, "check_cudnn_version", lambda: 91900)
    return texts


@pytest.mark.parametrize("preset", PRESETS)
def test_every_program_lowers_at_odd_and_even_sizes(preset, programs, rng, monkeypatch):
    quick = {"preset": preset, "chains": 32, "sweeps": 8, "kept_graphs": 2, "train_steps": 1, "batch_size": 8}
    for is_gpu, rows, variables in [(False, 251, 3), (True, 251, 3), (True, 250, 4), (True, 151, 3)]:
        monkeypatch.setattr(_plan, "_is_ampere_or_later", lambda mesh, answer=is_gpu: answer)
        programs.clear()
        run = plan_run(rng.normal(size=(rows, variables)), own={}, precision="bfloat16", **quick)
        rehearse(lambda run=run: run.outcome(Job().quiet()), True)
        assert {"_run_from_sample", "_map_items", "advance_chains", "learn"} <= dict(programs).keys()
        for name, text in set(programs):
            assert "callback" not in text, f"{name} must not visit the host"
            products = [line for line in text.splitlines() if "stablehlo.dot_general" in line]
            if name == "learn":
                assert any("xbf16>" in line for line in products)
                assert ("cudnn$fmha" in text) == (is_gpu and preset == "paper" and rows >= 200)
            else:  # prediction too
                assert [line for line in products if "HIGHEST" not in line or "bf16" in line] == [], name


def test_float32_training_is_true_float32(programs, rng):
    run = plan_run(rng.normal(size=(251, 3)), own={}, precision="float32", chains=32, sweeps=8)
    rehearse(lambda: run.outcome(Job().quiet()), True)
    products = [line for line in dict(programs)["learn"].splitlines() if "stablehlo.dot_general" in line]
    assert products and [line for line in products if "HIGHEST" not in line] == []


@pytest.mark.parametrize(("rows", "variables"), [(30, 11), (31, 10)])
def test_cudnn_attention_lowers_without_padding(rows, variables, programs, monkeypatch):
    """The static AVICI takes tables at their own size, so one of its two axes is odd."""
    monkeypatch.setattr(_plan, "_is_ampere_or_later", lambda mesh: True)
    simulated = {"graph": "erdos_renyi", "mechanism": "linear", "noise": "gaussian", "domains": 8}
    network = {"model_size": "medium", "network_input": "data", "train_steps": 1}
    rehearse(lambda: tttscl_jax.pretrain(model="avici", rows=rows, variables=variables, **simulated, **network), True)
    assert dict(programs)["learn"].count("__cudnn$fmhaSoftmaxBackward") == 1


@pytest.mark.parametrize("is_blocked", [False, True])
def test_effects_lower(is_blocked, programs, rng):
    data = Data.continuous(rng.uniform(size=(251, 3)).cumsum(1).astype(np.float32))
    draws = Draws.of(np.tile(np.eye(3, k=1, dtype=bool), (20, 1, 1)), 3)
    draws.pairs[:, [0, 2], [2, 0]] = is_blocked
    limits = Limits(Constraints.none(3), 2, ForbiddenPaths((), np.arange(3)))

    def ask():
        Effects(sample_of(data, 1.0), draws, limits, np.full(3, -1), 0).answer(Question(0, 2, 0.0, np.ones(1), {}))

    rehearse(ask, True)
    assert "_map_items" in dict(programs) and ("_sums" in dict(programs)) != is_blocked
    assert not any("callback" in text for _, text in programs)
