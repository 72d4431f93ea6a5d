"""Markov kernels over graphs. Each is a pure function for one chain, `(key, state) -> (state, info)`."""

from tttscl_jax.search._edge_kernel import EdgeInfo, EdgeState, edge_init, edge_step

__all__ = ["EdgeInfo", "EdgeState", "edge_init", "edge_step"]
