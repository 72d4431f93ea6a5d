"""Runs `tttscl` as a user would, in its own process."""

import os
import subprocess
import sys

import pandas as pd

# Small enough to compile quickly, with every stage still there.
QUICK = ("--mechanism=linear", "--noise=gaussian", "--chains=40", "--kept_graphs=12", "--batch_size=5")


def start(cache_dir, *arguments, devices=1):
    return python(cache_dir, "-m", "tttscl_jax", *arguments, devices=devices)


def python(cache_dir, *arguments, devices=1):
    environment = os.environ | {
        "JAX_PLATFORMS": "cpu",
        "JAX_NUM_CPU_DEVICES": str(devices),
        "JAX_COMPILATION_CACHE_DIR": str(cache_dir),
    }
    command = [sys.executable, *map(str, arguments)]
    return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def finish(process, status=0):
    try:
        out, err = process.communicate(timeout=800)
    finally:
        process.kill()
    assert process.returncode == status, err
    return out, err


def matrix(folder, name="edge_probabilities.csv"):
    return pd.read_csv(folder / name, index_col=0)
