import os
import shutil
import tempfile

import jax
import jaxtyping
import numpy as np
import pytest

# The tests' time goes to compiling, which these flags halve. The example's test runs without them.
_QUICKLY = "--xla_backend_optimization_level=1 --xla_cpu_parallel_codegen_split_count=1"
_QUICKLY += " --xla_cpu_use_fusion_emitters=false" * (jax.__version_info__ < (0, 11))
os.environ["XLA_FLAGS"] = _QUICKLY

# Virtual devices let the tests shard. They also hide two-core deadlocks, so the commands are tested
# in subprocesses as well, on the machine's real device.
jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_num_cpu_devices", 4)

# The array layers' shape annotations are checked as they run.
jaxtyping.install_import_hook(
    [f"tttscl_jax.{layer}" for layer in ("graphs", "simulation", "scoring", "search", "models")],
    "beartype.beartype(conf=beartype.BeartypeConf(is_pep484_tower=True))",
)

from tttscl_jax.runtime import Job, make_mesh  # noqa: E402


def pytest_configure(config):
    """One empty cache of compiled programs, which this run's workers and subprocesses share."""
    if not hasattr(config, "workerinput"):
        folder = os.environ["XDG_CACHE_HOME"] = tempfile.mkdtemp()
        os.environ.pop("JAX_COMPILATION_CACHE_DIR", None)
        config.add_cleanup(lambda: shutil.rmtree(folder))


@pytest.fixture
def job():
    return Job(make_mesh(jax.devices()[:1]))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def file(tmp_path):
    def write(content):
        path = tmp_path / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def one_device(job, monkeypatch):
    monkeypatch.setattr("tttscl_jax.runtime._job.make_mesh", lambda: job.mesh)
