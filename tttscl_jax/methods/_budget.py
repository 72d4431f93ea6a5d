"""Refuses, before any work, a run that would not fit in a device's memory."""

from jax.sharding import Mesh

from tttscl_jax.methods._network import plan
from tttscl_jax.methods._settings import Settings
from tttscl_jax.runtime._errors import InputError
from tttscl_jax.runtime._mesh import device_memory
from tttscl_jax.scoring._features import CURVES
from tttscl_jax.search._chains import DRAWS
from tttscl_jax.search._order_search import TEMPERATURES


def check_memory(mesh: Mesh, settings: Settings, rows: int, variables: int) -> None:
    available = device_memory(mesh)
    for remedy, needed in _needs(mesh, settings, rows, variables).items():
        if needed > available:
            raise InputError(
                f"This run needs about {needed / 1e9:,.1f} GB on a device that has {available / 1e9:,.1f} GB. {remedy}"
            )


def _needs(mesh: Mesh, s: Settings, n: int, d: int) -> dict[str, int]:
    """The bytes of each large allocation, with its working copies, by what would shrink it."""
    views, block = 1 + (s.mechanism == "adaptive"), 1 + CURVES * (s.mechanism != "linear")
    needs = {
        "Use fewer rows.": 16 * n * d,
        "Use fewer columns, or set mechanism to linear.": 20 * views * (d * block) ** 2,
        "Lower kept_graphs.": s.kept_graphs * d * (5 * d + 4000 * s.network),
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
