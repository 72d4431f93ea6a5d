"""Simulated data: a graph family, a mechanism and a noise, combined freely.

`__all__` is public. The other names here are for the package's own layers.
"""

from tttscl_jax.simulation._domains import RELATIONS, Family, simulate_domains
from tttscl_jax.simulation._dynamic_systems import MOST_DELAY
from tttscl_jax.simulation._forward import forward_sample, standardize
from tttscl_jax.simulation._random_graphs import GRAPHS
from tttscl_jax.simulation._random_mechanisms import MECHANISMS, NOISES
from tttscl_jax.simulation._simulate import Simulation, System, simulate, simulate_system
from tttscl_jax.simulation._workloads import linear_table, random_families
from tttscl_jax.simulation._worlds import WORLD_SYSTEMS, World, simulate_world

__all__ = ["WORLD_SYSTEMS", "Simulation", "System", "World", "simulate", "simulate_system", "simulate_world"]
