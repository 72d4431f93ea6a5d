"""Wrote tests/stored/format_5, which it takes as its argument: a result of format 5, and a checkpoint of format 4."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import tttscl_jax

out = Path(sys.argv[1])
table = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 3)).cumsum(1), columns=["rain", "grass", "sheep"])
table.round(3).to_csv(out / "table.csv", index=False)

quick = {"mechanism": "linear", "noise": "gaussian", "chains": 32, "network": False, "hidden_causes": False}
result = tttscl_jax.discover(out / "table.csv", checkpoint_dir=out / "discover", **quick)
result.save(out / "result")
for name in ("report.html", "graph.svg"):  # they are rebuilt from the other files
    (out / "result" / name).unlink()
np.savez_compressed(out / "answers.npz", graphs=result.graphs)

for marker in (out / "discover").rglob("commit_success.txt"):
    marker.write_text("")  # it names the folder that it was written in
shutil.make_archive(str(out / "discover"), "zip", out / "discover")
shutil.rmtree(out / "discover")
