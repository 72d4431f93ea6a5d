"""python -m benchmarks.own_dag: how often a right DAG fails its test, and what the test names in a wrong one."""

import jax
import numpy as np
from absl import app, flags

from benchmarks.common import markdown
from tttscl_jax.checks import check_dag
from tttscl_jax.graphs import ancestry
from tttscl_jax.simulation import Simulation, simulate
from tttscl_jax.tables import Data

SETS = flags.DEFINE_integer("sets", 50, "Tables of each kind, with 10 variables.", lower_bound=1)
ROWS = flags.DEFINE_integer("rows", 500, "Of each table.", lower_bound=50)
_MECHANISMS = ("linear", "heteroscedastic", "post_nonlinear", "interaction", "rff", "chebyshev")


def _trial(mechanism: str, seed: int) -> list[bool]:
    """The true DAG; with an edge fewer; and with an edge more."""
    x, dag = map(np.array, simulate(jax.random.key(seed), Simulation(mechanism=mechanism, rows=ROWS.value)))
    rng, data = np.random.default_rng(seed), Data.continuous(x).among_others()

    def verdict(*flipped: np.ndarray) -> dict:
        graph = dag.copy()
        for i, j in flipped:
            graph[i, j] ^= True
        return check_dag(rng, data.names, data.x, [False] * len(dag), np.zeros(x.shape, bool), 1, graph, dag[:0])

    lost = rng.choice(np.argwhere(dag))
    added = rng.choice(np.argwhere(~dag & ~ancestry(dag).T & ~np.eye(len(dag), dtype=bool)))
    return [
        not verdict()["passed"],
        {data.names[j] for j in lost} in map(set, verdict(lost)["missing"]),
        [data.names[j] for j in added] in verdict(added)["unneeded"],
    ]


def main(_: list[str]) -> None:
    rows = [["Mechanism", "A right DAG fails", "A missing edge is named", "An idle edge is named"]]
    for mechanism in _MECHANISMS:
        shares = np.mean([_trial(mechanism, seed) for seed in range(SETS.value)], 0)
        rows.append([mechanism, *(f"{share:.0%}" for share in shares)])
    print(markdown(rows))


if __name__ == "__main__":
    app.run(main)
