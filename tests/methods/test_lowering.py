"""Every program of every preset lowers for CUDA and TPU. That proves lowering, and nothing about running.

Each run is real, with a tiny budget, except that the network's programs are only lowered, and give zeros.
"""

import re

import jax
import numpy as np
import pytest
from jax._src.cudnn import fused_attention_stablehlo

import tttscl_jax
from tttscl_jax.learner import _plan
from tttscl_jax.runtime import _programs
from tttscl_jax.settings import PRESETS

NETWORKS = {"learn", "apply_network"}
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
    texts, load = [], _programs.load

    def lower_and_load(function, mesh, donate, quick, *signature):
        call = function, signature
        if call not in LOWERED:
            jitted, placeholders, outputs = _programs.flat_jit(function, mesh, None, *signature[:3])
            is_fused = "fused_attention=True" in repr(signature[0])
            exported = lower(jitted, placeholders, ["cuda"] if is_fused else ["cuda", "tpu"])
            LOWERED[call] = exported.mlir_module(), exported.out_avals, outputs[0]
        text, results, structure = LOWERED[call]
        texts.append((function.__name__, text))
        if function.__name__ in NETWORKS:
            return lambda *_: [np.zeros(result.shape, result.dtype) for result in results], structure
        return load(function, mesh, donate, quick, *signature)

    monkeypatch.setattr(_programs, "load", lower_and_load)
    monkeypatch.setattr(fused_attention_stablehlo, "check_cudnn_version", lambda: 91900)
    return texts


@pytest.mark.parametrize("preset", PRESETS)
def test_every_program_lowers_at_odd_and_even_sizes(preset, programs, rng, monkeypatch):
    quick = {"preset": preset, "chains": 32, "sweeps": 8, "kept_graphs": 2, "train_steps": 1, "batch_size": 8}
    reader = "read" if preset == "paper" else "surveys"
    for is_gpu, rows, variables in [(False, 251, 3), (True, 251, 3), (True, 250, 4), (True, 151, 3)]:
        monkeypatch.setattr(_plan, "_is_ampere_or_later", lambda mesh, answer=is_gpu: answer)
        programs.clear()
        tttscl_jax.discover(rng.normal(size=(rows, variables)), precision="bfloat16", **quick)
        assert {"_run_from_sample", "map_families", "advance_chains", "_sample", reader, *NETWORKS} <= dict(
            programs
        ).keys()
        for name, text in set(programs):
            assert "callback" not in text, f"{name} must not visit the host"
            if name in NETWORKS:
                assert re.search("dot_general.*xbf16>", text)
                assert ("cudnn$fmha" in text) == (is_gpu and preset == "paper" and rows >= 200)
            else:
                products = [line for line in text.splitlines() if "dot_general" in line and "xf32>" in line]
                assert all("HIGHEST" in line for line in products), name


@pytest.mark.parametrize(("rows", "variables"), [(30, 11), (31, 10)])
def test_cudnn_attention_lowers_without_padding(rows, variables, programs, monkeypatch):
    """The static AVICI takes tables at their own size, so one of its two axes is odd."""
    monkeypatch.setattr(_plan, "_is_ampere_or_later", lambda mesh: True)
    simulated = {"graph": "erdos_renyi", "mechanism": "linear", "noise": "gaussian", "domains": 8}
    network = {"model_size": "medium", "network_input": "data", "train_steps": 1}
    tttscl_jax.pretrain(model="avici", rows=rows, variables=variables, **simulated, **network)
    assert dict(programs)["learn"].count("__cudnn$fmhaSoftmaxBackward") == 1


def test_effects_lower(programs, rng):
    x = rng.uniform(size=(251, 3)).cumsum(1)
    result = tttscl_jax.discover(x, chains=32, sweeps=8, network=False, tiers=[["x0"], ["x1"], ["x2"]])
    programs.clear()
    assert result.effect("x0", "x2").mean > 0.2
    assert "what_if" in dict(programs) and not any("callback" in text for _, text in programs)
