"""Wrote tests/stored/format_4, which it takes as its argument: a result of format 4, and a checkpoint of format 3."""

import shutil
import sys
from pathlib import Path

import numpy as np
import numpyro
import pandas as pd

import tttscl_jax

out = Path(sys.argv[1])
rng = np.random.default_rng(0)
rain = rng.uniform(0, 4, 200)
table = pd.DataFrame({"rain": rain, "grass": 2 * rain + rng.uniform(-1, 1, 200) + 20 * (rng.random(200) < 0.1)})
table = table.round(3)
table.to_csv(out / "table.csv", index=False)

quick = {"mechanism": "linear", "noise": "fitted", "chains": 16, "network": False, "hidden_causes": False}
targets = ["rain"] * 10 + [None] * 190
result = tttscl_jax.discover(out / "table.csv", interventions=targets, checkpoint_dir=out / "discover", **quick)
result.save(out / "result")
for name in ("report.html", "graph.svg"):  # they are rebuilt from the other files
    (out / "result" / name).unlink()

observed = numpyro.handlers.condition(result.model, {name: table[name].to_numpy() for name in table} | {"regime": 1})
site = numpyro.handlers.trace(observed).get_trace()["grass"]
np.savez_compressed(out / "answers.npz", grass=site["fn"].log_prob(site["value"]))

for marker in (out / "discover").rglob("commit_success.txt"):
    marker.write_text("")  # it names the folder that it was written in
shutil.make_archive(str(out / "discover"), "zip", out / "discover")
shutil.rmtree(out / "discover")
