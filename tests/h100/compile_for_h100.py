"""Every program of every preset, compiled for an H100 by XLA's own GPU compiler, on a machine that has none.

`scripts/compile_for_h100` installs that compiler and runs this. It shows memory and structure, and never time.
Each run is a rehearsal, in which the programs give zeros.
"""

import re
import time
import types

import jax
import numpy as np
import pandas as pd
import pytest
from jax.experimental import topologies

from tttscl_jax.api._memory import memory_needs
from tttscl_jax.api._planning import plan_run
from tttscl_jax.effects import Effects, Question, _effects, sample_of
from tttscl_jax.graphs import Constraints, Draws, ForbiddenPaths, Limits
from tttscl_jax.learner import _plan
from tttscl_jax.runtime import Job, _executables, _mesh, make_mesh
from tttscl_jax.runtime._rehearsal import rehearse
from tttscl_jax.settings import PRESETS

MEMORY = 84_942_979_072
USABLE = int(0.75 * MEMORY)  # what JAX takes by default
H100 = f"""gpu_device_info {{ threads_per_block_limit: 1024 threads_per_warp: 32 shared_memory_per_block: 49152
  shared_memory_per_core: 233472 threads_per_core_limit: 2048 core_count: 132 fpus_per_core: 128
  block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535 memory_bandwidth: 3352320000000
  l2_cache_size: 52428800 clock_rate_ghz: 1.98 device_memory_size: {MEMORY} shared_memory_per_block_optin: 232448
  cuda_compute_capability {{ major: 9 }} registers_per_core_limit: 65536 registers_per_block_limit: 65536 }}
  platform_name: "CUDA" dnn_version_info {{ major: 9 minor: 12 }} device_description_str: "NVIDIA H100 80GB HBM3" """
ROWS = 1000


@pytest.fixture(scope="module")
def mesh():
    jax.config.update("jax_enable_compilation_cache", False)
    return make_mesh(topologies.get_topology_desc(platform="cuda", target_config=H100, topology="1x1x1").devices)


def name_of(constant):
    """A driver's first argument says which function it drives."""
    driven = getattr(constant, "sweep", constant)
    return getattr(driven, "__name__", type(driven).__name__)


@pytest.fixture
def programs(mesh, monkeypatch):
    """Gains each program's executable, under its name. Of one that is called at several sizes, it keeps the largest."""
    found, sizes, load = {}, {}, _executables.load

    def noted(function, *signature):
        executable = load(function, *signature)
        constants, _, arguments = signature[3:6]
        name = " ".join([function.__name__, *map(name_of, constants[:1])])
        size = sum(np.prod(shape) for shape, _ in arguments) + sum(array.size for array in executable.zeros())
        if size >= sizes.get(name, 0):
            found[name], sizes[name] = executable, size
        return executable

    monkeypatch.setattr(_executables, "load", noted)
    monkeypatch.setattr(_mesh, "_bytes_limit", lambda mesh: USABLE)
    monkeypatch.setattr(_effects, "make_mesh", lambda devices: mesh)
    # Attention by cuDNN needs the library itself to compile. Its lowering is tested with the other tests.
    monkeypatch.setattr(_plan, "_FUSED_HEAD_WIDTH", np.inf)
    monkeypatch.setattr(_plan, "_is_ampere_or_later", lambda mesh: True)
    return found


def planned(preset, variables, has_everything):
    """With everything: few and many categories, counts, interventions, and a lag, whose copies count as variables."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(ROWS, variables // (1 + has_everything)))).add_prefix("x")
    if not has_everything:
        return plan_run(table, own={}, preset=preset)
    labels = {f"x{j}": [f"label {k}" for k in rng.integers(count, size=ROWS)] for j, count in enumerate([12, 50])}
    table = table.assign(**labels, x2=rng.poisson(3, ROWS))
    targets = [None] * (ROWS - 100) + ["x3"] * 100
    return plan_run(table, own={}, preset=preset, lags=1, interventions=targets)


def ask_for_an_effect(run):
    edges = np.zeros((200, *[len(run.data.names)] * 2), bool)
    edges[:, [3, 4], [4, 5]] = True
    data = run.data
    limits = Limits(Constraints.none(len(data.names)), 8, ForbiddenPaths((), data.variables))
    effects = Effects(sample_of(data, 1.0), Draws.of(edges, data.own), limits, np.full(data.own, -1), 0)
    effects.answer(Question(3, 5, 0.0, np.ones(1), {}, horizon=4 if run.settings.lags else 1))


def peak_bytes(compiled):
    use = compiled.memory_analysis()
    return use.argument_size_in_bytes + use.output_size_in_bytes + use.temp_size_in_bytes - use.alias_size_in_bytes


# A series' effects are propagated, so a plain table is needed to show the programs that adjust.
CASES = [*((preset, True) for preset in PRESETS), ("default", False)]


# The presets share programs, so each size stays in one process.
@pytest.mark.parametrize("variables", [pytest.param(d, marks=pytest.mark.xdist_group(str(d))) for d in (20, 1000)])
@pytest.mark.parametrize(("preset", "has_everything"), CASES)
def test_every_program_fits_as_the_guard_says_and_chains_have_known_lengths(
    preset, has_everything, variables, mesh, programs
):
    run = planned(preset, variables, has_everything)
    # Nothing is compiled ahead, so that each program is compiled below, in turn.
    later = types.SimpleNamespace(submit=lambda compile: None)
    rehearse(lambda: run.outcome(Job(mesh).quiet()), later)
    of_discovery = list(programs.values())
    rehearse(lambda: ask_for_an_effect(run), later)

    names = {name.split()[0] for name in programs}
    assert {"advance_chains", "_map_items", "learn"} <= names and "_map_items _fit" in programs
    assert ("_sums" in names) != has_everything  # a series' effects are propagated, and a plain table's adjusted for
    for name, executable in programs.items():
        start = time.perf_counter()
        compiled = executable.compiled()
        print(f"{name}: {peak_bytes(compiled) / 1e9:.3f} GB, {time.perf_counter() - start:.0f} s")
        assert peak_bytes(compiled) < USABLE
        if name.startswith("advance_chains"):
            loops = [line for line in compiled.as_text().splitlines() if re.search(r"\bwhile\(", line)]
            assert loops and all("known_trip_count" in loop for loop in loops)
            assert not re.search(r"\bconditional\(", compiled.as_text()), "a branch also waits for the host"
    peak = max(peak_bytes(executable.compiled()) for executable in of_discovery)
    estimate = max(memory_needs(mesh, run.settings, run.data).values())
    print(f"The largest: {peak / 1e9:.3f} GB. The guard's estimate: {estimate / 1e9:.3f} GB")
    assert peak <= estimate <= 4 * peak + 2**28
