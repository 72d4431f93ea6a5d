"""Simulated data: a graph family, a mechanism and a noise, combined freely."""

from tttscl_jax.simulation._simulate import Simulation, simulate

__all__ = ["Simulation", "simulate"]
