import dataclasses
import os

import jax
import numpy as np
import pytest

from tests.commands import finish, python
from tests.oracles import compilations
from tttscl_jax.runtime import Opaque, _cache, _executables, make_mesh, program


@program(static=1)
def scaled(mesh, factor, x):
    return {"scaled": x * getattr(getattr(factor, "value", factor), "size", factor)}


@dataclasses.dataclass
class Factor:
    size: int


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    _executables._cpu_options(_executables.QUICK, False)
    _executables.load.cache_clear()
    return tmp_path / "tttscl_jax"


def in_a_new_process(job, factor):
    """The result, and whether it had to be compiled."""
    _executables.load.cache_clear()
    with compilations() as names:
        return scaled(job.mesh, factor, np.ones(2))["scaled"][0].item(), "jit(scaled)" in names


def test_a_program_is_kept_until_its_call_or_the_installation_changes(job, folder, monkeypatch):
    settings = dict(jax.config.values)
    assert [in_a_new_process(job, factor) for factor in (2, 2, 3)] == [(2, True), (2, False), (3, True)]
    assert settings.items() <= jax.config.values.items()
    monkeypatch.setattr(_cache, "_installation", lambda: b"a later release")
    assert in_a_new_process(job, 2) == (2, True)


def test_a_users_object_is_never_kept_and_its_changes_are_seen(job, folder):
    factor = Factor(2)
    assert scaled(job.mesh, Opaque(factor), np.ones(2))["scaled"][0] == 2
    factor.size = 5
    assert scaled(job.mesh, Opaque(factor), np.ones(2))["scaled"][0] == 5
    assert not folder.exists()


def test_a_damaged_or_unwritable_cache_only_costs_time(job, folder):
    in_a_new_process(job, 2)
    (path,) = folder.iterdir()
    path.write_bytes(path.read_bytes()[:100])
    assert [in_a_new_process(job, 2) for _ in range(2)] == [(2, True), (2, False)]
    path.unlink()
    folder.rmdir()
    folder.write_text("a file in the way")
    assert in_a_new_process(job, 2) == (2, True)


def test_the_longest_unused_go_first_and_other_files_stay(job, folder, monkeypatch):
    in_a_new_process(job, 2)
    (oldest,) = folder.iterdir()
    os.utime(oldest, (0, 0))
    (folder / "notes.txt").write_text("mine")
    monkeypatch.setattr(_cache, "_MAX_BYTES", 2.5 * oldest.stat().st_size)
    for factor in (3, 4):
        in_a_new_process(job, factor)
    assert not oldest.exists() and len(list(folder.iterdir())) == 3


def test_nothing_is_kept_on_many_hosts(job, folder, monkeypatch):
    monkeypatch.setattr(jax, "process_count", lambda: 2)
    assert _cache.path_for("scaled", b"call", job.mesh) is None


def test_a_program_from_jaxs_own_cache_still_runs_in_the_next_process(tmp_path):
    script = f"""
import jax, numpy as np
from tttscl_jax.runtime import make_mesh
from tttscl_jax.search._graph_chains import _halfway
jax.config.update("jax_compilation_cache_dir", {str(tmp_path)!r})
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
print(float(_halfway(make_mesh(), np.zeros((1, 1, 4), np.float32)).max()))
"""
    finish(python("-c", script))
    (ours,) = tmp_path.glob("*.tttscl-program")
    ours.unlink()  # as after an upgrade that leaves this program as it was
    for _ in range(2):
        assert float(finish(python("-c", script))[0]) == pytest.approx(np.log(2))


def test_nothing_is_loaded_from_where_others_can_write(job, folder):
    in_a_new_process(job, 2)
    (program,) = folder.iterdir()
    for path in (program, folder, folder.parent):
        mode = path.stat().st_mode
        path.chmod(mode | 0o002)
        assert in_a_new_process(job, 2) == (2, True)
        path.chmod(mode)
    assert in_a_new_process(job, 2) == (2, False)


def test_jaxs_own_cache_is_not_read_from_a_shared_folder(tmp_path, caplog):
    tmp_path.chmod(0o777)
    jax.config.update("jax_compilation_cache_dir", str(tmp_path))
    try:
        make_mesh()
        assert jax.config.jax_compilation_cache_dir is None and "Others can write" in caplog.text
    finally:
        jax.config.update("jax_compilation_cache_dir", None)


def test_the_optimisation_level_is_part_of_a_programs_name(job, folder):
    in_a_new_process(job, 2)
    usual = jax.config.values["jax_optimization_level"]
    jax.config.update("jax_optimization_level", "O0")
    try:
        assert in_a_new_process(job, 2) == (2, True)
    finally:
        jax.config.update("jax_optimization_level", usual)
