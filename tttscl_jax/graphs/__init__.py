"""Graphs as adjacency matrices, where `adjacency[i, j]` is the edge i -> j.

`__all__` is public. The other names here are for the package's own layers.
"""

from tttscl_jax.graphs._acyclicity import is_acyclic, spectral_radius, topological_order, trace_exponential
from tttscl_jax.graphs._adjustment import adjustment_set
from tttscl_jax.graphs._bits import first_members, pack, singleton, union, unpack
from tttscl_jax.graphs._constraints import Constraints
from tttscl_jax.graphs._cpdag import apply_meek_rules, equivalence_class, extend
from tttscl_jax.graphs._decode import acyclic_cuts, causal_orders, decode_dag, greedy_dag, likelier_directions
from tttscl_jax.graphs._draws import FACTORS, POSTERIOR_DRAWS, Draws, Limits
from tttscl_jax.graphs._metrics import metrics
from tttscl_jax.graphs._paths import ForbiddenPaths, ancestry, by_variable, reached
from tttscl_jax.graphs._sparse import as_matrices, as_rows, fingerprints, mean_matrix, relabelled

__all__ = ["Constraints", "decode_dag", "is_acyclic", "topological_order"]
