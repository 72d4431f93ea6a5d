"""Graphs as adjacency matrices, where `adjacency[i, j]` is the edge i -> j."""

from tttscl_jax.graphs._acyclicity import is_acyclic, topological_order
from tttscl_jax.graphs._constraints import Constraints
from tttscl_jax.graphs._decode import decode_dag

__all__ = ["Constraints", "decode_dag", "is_acyclic", "topological_order"]
