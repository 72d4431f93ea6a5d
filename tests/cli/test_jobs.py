"""Real processes: killed, resumed, and joined over loopback."""

import json
import signal
import socket
import time

import numpy as np
import pytest

from tests.commands import QUICK, finish, matrix, start

JOB = ("discover", "--example", *QUICK, "--sweeps=20000", "--train_steps=200")


@pytest.fixture(scope="module")
def uninterrupted(tmp_path_factory, cache_dir):
    out = tmp_path_factory.mktemp("uninterrupted")
    finish(start(cache_dir, *JOB, f"--out={out}"))
    return matrix(out)


def signal_during(process, folder, number):
    """Signals the process once the loop that owns `folder` has a checkpoint."""
    while not any(path.name.isdigit() for path in folder.glob("*")):
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.01)
    process.send_signal(number)


def test_a_job_survives_kills_in_search_and_in_training(tmp_path, cache_dir, uninterrupted):
    out, saved = tmp_path / "out", tmp_path / "saved"
    command = (*JOB, f"--out={out}", f"--checkpoint_dir={saved}", "--noprogress")
    process = start(cache_dir, *command)
    signal_during(process, saved / "chains", signal.SIGKILL)
    finish(process, -signal.SIGKILL)
    process = start(cache_dir, *command)
    signal_during(process, saved / "training", signal.SIGTERM)
    assert "resume" in finish(process, 128 + signal.SIGTERM)[1]
    assert not out.exists()

    assert "sweeps" in finish(start(cache_dir, *command, "--sweeps=5"), 2)[1]
    assert finish(start(cache_dir, *command))[1] == ""
    resumed = json.loads((out / "run.json").read_text())["resumed_from"]
    assert resumed["stage"] == "training" and 0 < resumed["step"] < 200
    np.testing.assert_allclose(matrix(out), uninterrupted, atol=1e-4)
    assert (saved / "training.jsonl").read_text() == (out / "training.jsonl").read_text()


def test_two_hosts_agree_with_one_and_one_resumes_their_work(tmp_path, cache_dir, uninterrupted):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    command = (*JOB, f"--checkpoint_dir={tmp_path}/saved")
    hosts = (f"--coordinator_address={address}", f"--coordinator_bind_address={address}", "--num_processes=2")
    processes = [start(cache_dir, *command, *hosts, f"--process_id={i}", f"--out={tmp_path}/{i}") for i in range(2)]
    try:
        for process in processes:
            finish(process)
    finally:
        for process in processes:
            process.kill()
    assert not (tmp_path / "1").exists()
    assert len(json.loads((tmp_path / "0/run.json").read_text())["devices"]) == 2
    assert (matrix(tmp_path / "0") - uninterrupted).abs().mean(axis=None) < 0.005

    finish(start(cache_dir, *command, f"--out={tmp_path}/alone", devices=3))
    np.testing.assert_allclose(matrix(tmp_path / "alone"), matrix(tmp_path / "0"), atol=1e-4)
