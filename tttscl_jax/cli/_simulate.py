"""`tttscl simulate`."""

import jax
import numpy as np
import pandas as pd
from absl import flags

from tttscl_jax.cli._flags import define_settings, given_settings, required_path
from tttscl_jax.io._folders import write_files
from tttscl_jax.io._graph_files import edges_csv
from tttscl_jax.runtime._errors import InputError
from tttscl_jax.runtime._settings import MAX_SEED
from tttscl_jax.simulation import Simulation, simulate


def define_flags(values: flags.FlagValues) -> None:
    flags.DEFINE_string("out", None, "The folder for data.csv and truth.csv.", flag_values=values)
    flags.DEFINE_integer("seed", 0, "The seed of every random choice.", 0, MAX_SEED, flag_values=values)
    define_settings(Simulation, values)


def run(values: flags.FlagValues) -> None:
    out, simulation = required_path(values, "out"), Simulation(**given_settings(Simulation, values))
    x, adjacency = jax.device_get(simulate(jax.random.key(values.seed), simulation))
    if not np.isfinite(x).all() or (x.min(0) == x.max(0)).any():
        raise InputError("The values overflowed along the graph's long paths. Lower --edges_per_variable.")
    table = pd.DataFrame(x).add_prefix("x")
    write_files(out, {"data.csv": table.to_csv(index=False), "truth.csv": edges_csv(list(table), adjacency)})
    print(f"Wrote {len(x):,} rows of {len(adjacency)} variables, with {adjacency.sum()} edges, to {out}.")
