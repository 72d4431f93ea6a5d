"""Our own simulations, and Sachs and SynTReN as the GraN-DAG authors archived them."""

import hashlib
import io
import urllib.request
import zipfile
from collections.abc import Iterator
from pathlib import Path

import jax
import numpy as np

from tttscl_jax import InputError
from tttscl_jax.simulation import Simulation, simulate

_URL = "https://raw.githubusercontent.com/kurowasan/GraN-DAG/d86ab59325730d742d67b4a1c964bde5145a9b9c/data/"
# Each archive's file, SHA-256, inner folder and number of sets.
ARCHIVES = {
    "sachs": ("sachs.zip", "7fc02c1cf6919804684e06962c5f963a240fed28ec14b5c122c35c70ac3753b2", "sachs/continuous", 1),
    "syntren": ("syntren_p20.zip", "ff866971370d6b6eb9648845d69eb81ec5ad9d3640cb33794f876552dc29fe51", "syntren", 10),
}
SIMULATED = {
    "linear_uniform": {"mechanism": "linear", "noise": "uniform"},
    **{name: {"mechanism": name} for name in ("rff", "chebyshev", "heteroscedastic", "post_nonlinear", "interaction")},
}
FAMILIES = (*SIMULATED, *ARCHIVES)


def load(family: str, sets: int, archives: Path) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Tables and their true graphs, with the columns shuffled so that their order cannot help."""
    for k, (x, truth) in enumerate(
        _simulated(family, sets) if family in SIMULATED else _archived(family, sets, archives)
    ):
        order = np.random.default_rng(k).permutation(len(truth))
        yield np.asarray(x, float)[:, order], np.asarray(truth, bool)[order][:, order]


def _simulated(family: str, sets: int) -> Iterator[tuple]:
    for k in range(sets):
        key = jax.random.fold_in(jax.random.key(7), 1000 * FAMILIES.index(family) + k)
        yield simulate(key, Simulation(graph=("erdos_renyi", "scale_free")[k % 2], **SIMULATED[family]))


def _archived(family: str, sets: int, folder: Path) -> Iterator[tuple]:
    name, checksum, inner, count = ARCHIVES[family]
    with zipfile.ZipFile(io.BytesIO(fetch(_URL + name, folder / name, checksum))) as archive:
        for k in range(1, min(sets, count) + 1):
            yield tuple(np.load(io.BytesIO(archive.read(f"{inner}/{part}{k}.npy"))) for part in ("data", "DAG"))


def fetch(url: str, path: Path, checksum: str) -> bytes:
    """The local copy if there is one, else a download, which is kept once it has passed the checksum."""
    try:
        content = path.read_bytes() if path.exists() else urllib.request.urlopen(url, timeout=60).read()
    except OSError as error:
        raise InputError(f"Cannot fetch {url}: {error}. Put a copy in the --archives folder.") from error
    if hashlib.sha256(content).hexdigest() != checksum:
        raise InputError(f"{path.name} does not have the expected SHA-256. Fetch it again from {url}.")
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    return content
