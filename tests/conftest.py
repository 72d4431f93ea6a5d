import jax
import jaxtyping
import numpy as np
import pytest

# Virtual devices let the tests shard. They also hide two-core deadlocks, so the commands are tested
# in subprocesses as well, on the machine's real device.
jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_num_cpu_devices", 4)

# The array layers' shape annotations are checked as they run.
jaxtyping.install_import_hook(
    [f"tttscl_jax.{layer}" for layer in ("graphs", "simulation", "scoring", "search", "models")],
    "beartype.beartype(conf=beartype.BeartypeConf(is_pep484_tower=True))",
)

from tttscl_jax.runtime._job import Job  # noqa: E402
from tttscl_jax.runtime._mesh import make_mesh  # noqa: E402


@pytest.fixture
def job():
    return Job(make_mesh(jax.devices()[:1]))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def cache_dir(tmp_path_factory):
    """A compilation cache that this run's subprocesses share."""
    return tmp_path_factory.mktemp("compiled")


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
