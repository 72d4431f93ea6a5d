"""Refuses, before any work, a run that would not fit in a device's memory."""

from jax.sharding import Mesh

from tttscl_jax.methods._data import Data
from tttscl_jax.methods._network import plan
from tttscl_jax.methods._settings import Settings
from tttscl_jax.runtime._errors import InputError
from tttscl_jax.runtime._mesh import device_memory
from tttscl_jax.scoring._features import CURVES
from tttscl_jax.search._chains import DRAWS
from tttscl_jax.search._order_search import TEMPERATURES


def check_memory(mesh: Mesh, settings: Settings, data: Data) -> None:
    require_memory(mesh, _needs(mesh, settings, data))


def require_memory(mesh: Mesh, needs: dict[str, int]) -> None:
    available = device_memory(mesh)
    for remedy, needed in needs.items():
        if needed > available:
            raise InputError(
                f"This run needs about {needed / 1e9:,.1f} GB on a device that has {available / 1e9:,.1f} GB. {remedy}"
            )


def _needs(mesh: Mesh, s: Settings, data: Data) -> dict[str, int]:
    """The bytes of each large allocation, with its working copies, by what would shrink it."""
    (n, d), levels = data.x.shape, max(data.levels, default=0)
    views, block = 1 + (s.mechanism == "adaptive"), max(1 + CURVES * (s.mechanism != "linear"), levels - 1)
    patterns = 1 if data.intervened is None else 1 + int(data.intervened.any(0).sum())
    needs = {
        "Use fewer rows.": 16 * n * d,
        "Use fewer columns, or set mechanism to linear.": 20
        * patterns
        * views
        * d
        * block
        * (d * block + min(n, 1024)),
        "Lower kept_graphs.": s.kept_graphs * d * (5 * d + (4000 + 3000 * levels) * s.network),
    }
    if s.kernel == "order":
        needs["Lower chains."] = 40 * s.chains * DRAWS * d
        needs["Lower candidates."] = 40 * len(TEMPERATURES) * d << min(s.candidates, d - 1)
    else:
        needs["Lower chains."] = s.chains * d * (4 * d + 20 * DRAWS * s.max_parents)
    if s.network:
        network, _ = plan(mesh, s, n, d)
        needs["Lower model_size, or turn the network off with --nonetwork."] = network.example_bytes(d)
    return needs
