"""python -m benchmarks.effect_time: an effect on a long table, and the first effect on a wide one."""

import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
from absl import app, flags

import tttscl_jax
from tttscl_jax.graphs import ancestry
from tttscl_jax.runtime import hardware
from tttscl_jax.simulation import linear_table

BASELINE = flags.DEFINE_string("baseline", None, "Another checkout, to time on the wide table too.")
_WIDE = 150


def _long(rows: int) -> str:
    """On ten variables, once its programs are compiled."""
    x, dag = linear_table(10, rows)
    result = tttscl_jax.discover(x, dag=dag, mechanism="linear", noise="gaussian")
    cause, effect = (f"x{j}" for j in _farthest(dag))
    result.effect(cause, effect)
    tracemalloc.start()
    start = time.perf_counter()
    result.effect(cause, effect)
    seconds, (_, peak) = time.perf_counter() - start, tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return f"{rows:,} rows: {seconds:.1f} s, {peak / 1e6:.0f} MB"


def _wide(checkout: Path) -> float:
    """The whole `effect` command, from an empty cache."""
    x, dag = linear_table(_WIDE, 1000)
    with tempfile.TemporaryDirectory() as folder:

        def run(*arguments: str) -> float:
            environment = os.environ | {"XDG_CACHE_HOME": f"{folder}/{arguments[0]}"}
            start = time.perf_counter()
            command = [sys.executable, "-m", "tttscl_jax", *arguments]
            subprocess.run(command, cwd=checkout, env=environment, check=True, capture_output=True)
            return time.perf_counter() - start

        pd.DataFrame(x).add_prefix("x").to_csv(f"{folder}/table.csv", index=False)
        run("discover", f"--data={folder}/table.csv", f"--out={folder}/out", "--nonetwork")
        cause, effect = _farthest(dag)
        return run("effect", f"--result={folder}/out", f"--cause=x{cause}", f"--effect=x{effect}")


def _farthest(dag: np.ndarray) -> tuple[int, int]:
    """The pair with the most variables between them, where the cause has causes of its own."""
    paths = ancestry(np.asarray(dag)).astype(int)
    return divmod(int((paths @ paths * paths.any(0)[:, None]).argmax()), len(dag))


def main(_: list[str]) -> None:
    print(hardware(), *map(_long, (100_000, 1_000_000)), sep="\n", flush=True)
    for checkout in filter(None, (Path(__file__).parents[1], BASELINE.value)):
        print(f"The first effect at {_WIDE} variables, in {checkout}: {_wide(Path(checkout)):.1f} s", flush=True)


if __name__ == "__main__":
    app.run(main)
