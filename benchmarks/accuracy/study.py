"""Runs methods on families of data sets, grades them, and remembers each finished run."""

import functools
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import tttscl_jax
from benchmarks.accuracy.report import write_report
from benchmarks.common import remembered
from tttscl_jax.graphs import decode_dag, metrics

Method = Callable[[Any], dict[str, np.ndarray]]  # from a table to named answers


def ours(x: Any, **options: Any) -> dict[str, np.ndarray]:
    stages = tttscl_jax.discover(x, **options).stages
    labels = {"network": "tttscl", "ensemble": "tttscl, no network"}
    return {label: stages[stage].to_numpy() for stage, label in labels.items() if stage in stages}


def run_study(name: str, methods: dict[str, Method], data: dict[str, list[tuple[Any, np.ndarray]]], out: Path) -> None:
    rows = []
    for label, method in methods.items():
        try:
            for family, sets in data.items():
                for k, (x, truth) in enumerate(sets):
                    graded = remembered(
                        out / label / f"{family}_{k}.json", functools.partial(_grade, label, method, x, truth)
                    )
                    rows += [{"family": family, "set": k, **row} for row in graded]
                print(f"{label} on {family}: done", file=sys.stderr)
        except ModuleNotFoundError as error:
            print(f"Skipping {label}: {error}. The peers or the lingam extra installs it.", file=sys.stderr)
    if rows:
        print(write_report(pd.DataFrame(rows), out / name))


def _grade(name: str, method: Method, x: Any, truth: np.ndarray) -> list[dict]:
    try:
        answers = method(x)
    except TimeoutError as error:
        return [{"method": name, "error": str(error)}]
    return [{"method": label, **metrics(p, decode_dag(p), truth)} for label, p in answers.items()]
