import hashlib
import time

import numpy as np
import pandas as pd
import pytest

from benchmarks.accuracy.datasets import fetch
from benchmarks.accuracy.peers import TimeLimited, strengths
from benchmarks.accuracy.report import write_report
from benchmarks.common import remembered
from tttscl_jax import InputError


def test_an_archive_is_checked_and_then_kept(tmp_path):
    source, copy, checksum = tmp_path / "source.zip", tmp_path / "kept/copy.zip", hashlib.sha256(b"data").hexdigest()
    source.write_bytes(b"data")
    with pytest.raises(InputError, match="SHA-256"):
        fetch(source.as_uri(), copy, "0" * 64)
    assert not copy.exists()
    assert fetch(source.as_uri(), copy, checksum) == b"data"
    source.unlink()
    assert fetch(source.as_uri(), copy, checksum) == b"data"


def test_a_slow_peer_is_stopped():
    with pytest.raises(TimeoutError):
        TimeLimited(0.2)(time.sleep, 100)


def test_sorting_by_variance_follows_the_variances(rng):
    x = rng.normal(size=(500, 3)).cumsum(1)
    np.testing.assert_array_equal(strengths("variance_sort", x) > 0.7, np.diag([True, True], 1))


def test_finished_runs_are_reused(tmp_path):
    assert remembered(tmp_path / "run.json", lambda: 1) == remembered(tmp_path / "run.json", lambda: 2) == 1


def test_the_report_gives_standard_errors_and_owns_up_to_failures(tmp_path):
    runs = [{"method": "a", "family": "f", **dict.fromkeys(("auprc", "auroc", "f1", "shd"), v)} for v in (10, 20)]
    text = write_report(pd.DataFrame([*runs, {"method": "b", "family": "f", "error": "over 1 s"}]), tmp_path / "r")
    assert "| a | 15.0 ± 5.0 | 15.0 |" in text and "b on f, 1 set(s): over 1 s" in text
    assert (tmp_path / "r.png").read_bytes().startswith(b"\x89PNG")
