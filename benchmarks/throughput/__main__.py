"""python -m benchmarks.throughput [--suites=scaling,ratios,scale,gpu]. Finished measurements in --out are reused."""

import functools
import json
import os
from pathlib import Path

import jax
from absl import app, flags

from benchmarks.common import hardware, remembered
from benchmarks.throughput import gpu
from benchmarks.throughput.plot import plot_scaling
from benchmarks.throughput.ratios import RATIOS
from benchmarks.throughput.runs import SCALE, SCALING, in_new_process

_NAMES = ("scaling", "ratios", "scale", "gpu")
SUITES = flags.DEFINE_list("suites", ["scaling", "ratios"], f"Any of {', '.join(_NAMES)}.")
ONLY = flags.DEFINE_list("only", None, "Only the measurements with these names.")
OUT = flags.DEFINE_string("out", "results/throughput", "Where the JSON and the plot go. Use a new folder for new code.")
ARCHIVES = flags.DEFINE_string("archives", "results/archives", "Holds sachs.zip, or receives it, for the gpu suite.")
flags.register_validator(SUITES, lambda names: set(names) <= set(_NAMES), f"choose from {', '.join(_NAMES)}")


def main(_: list[str]) -> None:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # the child processes need the GPU too
    if "gpu" in SUITES.value and jax.default_backend() != "gpu":
        raise app.UsageError("The gpu suite needs a GPU, and JAX sees none.", exitcode=2)
    suites = {
        "scaling": {name: functools.partial(in_new_process, run) for name, run in SCALING.items()},
        "scale": {name: functools.partial(in_new_process, run) for name, run in SCALE.items()},
        "ratios": RATIOS,
        "gpu": gpu.checks(Path(ARCHIVES.value)),
    }
    out, results = Path(OUT.value), {"hardware": hardware()}
    for suite in SUITES.value:
        for name, measure in suites[suite].items():
            if ONLY.value and name not in ONLY.value:
                continue
            try:
                result = remembered(out / suite / f"{name}.json", measure)
            except ModuleNotFoundError as error:
                print(f"Skipping {name}: {error}. The peers extra installs it.")
                continue
            results.setdefault(suite, {})[name] = result
            print(name, json.dumps({key: value for key, value in result.items() if key != "stages"}), flush=True)
    out.mkdir(parents=True, exist_ok=True)
    (out / "throughput.json").write_text(json.dumps(results, indent=1))
    if "scaling" in results:
        plot_scaling(results["scaling"], out / "scaling.png")


if __name__ == "__main__":
    app.run(main)
