"""The process around a run: 64-bit JAX, a system that is no Unix, and Ctrl-C."""

import signal

import pytest

from tests.commands import finish, python

RUN = """
import os, sys, numpy as np, jax, numpyro, orbax.checkpoint, filelock, psutil
jax.config.update("jax_enable_x64", True)
del os.sysconf
sys.modules["fcntl"] = None
import tttscl_jax
a, b = np.random.default_rng(0).uniform(-1, 1, (2, 200))
result = tttscl_jax.discover(np.c_[a, a + b], checkpoint_dir=sys.argv[1])
drawn = numpyro.infer.Predictive(result.model, num_samples=500, parallel=True)(jax.random.key(0))
print(result.effect("x0", "x1", (0, 0.5)).mean, np.polyfit(drawn["x0"], drawn["x1"], 1)[0], jax.numpy.ones(1).dtype)
"""

# A library that is being imported swallows the interrupt, as some do.
INTERRUPTED = """
import os, signal, sys, time
from tttscl_jax.cli import main

class Swallower:
    def find_spec(self, name, *_):
        if name == "jax":
            try:
                os.kill(os.getpid(), signal.SIGINT)
                time.sleep(1)
            except KeyboardInterrupt:
                pass

signal.signal(signal.SIGINT, signal.default_int_handler)
sys.meta_path.insert(0, Swallower())
sys.exit(main(["simulate", "--out=" + sys.argv[1]]))
"""


def test_a_run_needs_neither_32_bit_jax_nor_unix_calls(tmp_path):
    effect, slope, dtype = finish(python("-c", RUN, tmp_path))[0].split()
    assert [float(effect), float(slope)] == pytest.approx([0.5, 1], abs=0.15) and dtype == "float64"


def test_ctrl_c_while_libraries_load_ends_the_command(tmp_path):
    finish(python("-c", INTERRUPTED, tmp_path), status=128 + signal.SIGINT)
    assert not list(tmp_path.iterdir())
