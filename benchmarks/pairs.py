"""python -m benchmarks.pairs --file=Tuebingen_pairs.csv: how often is the likelier direction of a real pair right?

The file is the Causal Discovery Toolbox's copy of the pairs of Mooij et al. (2016), in which A causes B.
"""

import functools
import logging
from pathlib import Path

import numpy as np
import pandas as pd
from absl import app, flags

import tttscl_jax
from benchmarks.common import remembered

FILE = flags.DEFINE_string("file", None, "A CSV whose columns A and B hold a pair's values.", required=True)
WEIGHTS = flags.DEFINE_string("weights", None, "The authors' pairmeta.txt. Without it, the pairs count the same.")
OUT = flags.DEFINE_string("out", "results/pairs", "Finished runs here are reused. Use a new folder for new code.")
_MOST_ROWS = 1024
_SURE = 0.9


def _both_ways(seed: int, cause: str, effect: str) -> dict[str, list[float]]:
    """The probabilities of the true edge and of its reverse, by stage."""
    table = pd.DataFrame(np.array([cause.split(), effect.split()], float).T, columns=["cause", "effect"])
    rows = np.sort(np.random.default_rng(seed).permutation(len(table))[:_MOST_ROWS])
    stages = tttscl_jax.discover(table.iloc[rows, :: (-1) ** seed]).stages
    return {name: [stages[name].effect.cause, stages[name].cause.effect] for name in ("ensemble", "network")}


def _weights(count: int) -> np.ndarray:
    """Pairs from one source share a weight. The toolbox leaves out those with several columns, which weigh nothing."""
    if WEIGHTS.value is None:
        return np.ones(count)
    weights = np.loadtxt(WEIGHTS.value)[:, -1]
    return weights[weights > 0][:count]


def main(_: list[str]) -> None:
    logging.getLogger("tttscl_jax").setLevel(logging.ERROR)
    runs = pd.DataFrame(
        remembered(Path(OUT.value, f"{k}.json"), functools.partial(_both_ways, k, pair.A, pair.B))
        for k, pair in enumerate(pd.read_csv(FILE.value).itertuples())
    )
    weights = _weights(len(runs))
    for name, column in runs.items():
        forward, back = np.array(column.tolist()).T
        right = (np.sign(forward - back) + 1) / 2
        is_sure = np.maximum(forward, back) > _SURE
        print(f"{name}: {np.average(right, weights=weights):.0%} of {len(right)} pairs are right,", end=" ")
        print(f"and {np.average(right, weights=weights * is_sure):.0%} of the {is_sure.sum()} with a sure edge")


if __name__ == "__main__":
    app.run(main)
