"""Real processes: killed, resumed, and joined over loopback."""

import json
import signal
import socket
import time

import numpy as np
import pytest

from tests.commands import QUICK, finish, matrix, python, start
from tttscl_jax.cli import main

JOB = ("discover", "--example", *QUICK, "--nohidden_causes", "--sweeps=2000", "--train_steps=200")


@pytest.fixture(scope="module")
def uninterrupted(tmp_path_factory):
    out = tmp_path_factory.mktemp("uninterrupted")
    finish(start(*JOB, f"--out={out}"))
    return matrix(out)


def signal_during(process, folder, number):
    """Signals the process once the loop that owns `folder` has a checkpoint."""
    while not any(path.name.isdigit() for path in folder.glob("*")):
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.01)
    process.send_signal(number)


def test_a_job_survives_kills_in_search_and_in_training(tmp_path, uninterrupted, capsys):
    out, saved = tmp_path / "out", tmp_path / "saved"
    command = (*JOB, f"--out={out}", f"--checkpoint_dir={saved}", "--noprogress")
    process = start(*command)
    signal_during(process, saved / "chains", signal.SIGKILL)
    finish(process, -signal.SIGKILL)
    process = start(*command)
    signal_during(process, saved / "training", signal.SIGSTOP)
    assert main([*command, f"--out={tmp_path}/second"]) == 2 and "Another run" in capsys.readouterr().err
    process.send_signal(signal.SIGTERM)
    process.send_signal(signal.SIGCONT)
    assert "resume" in finish(process, 128 + signal.SIGTERM)[1]
    assert not out.exists()

    assert main([*command, "--sweeps=5"]) == 2 and "sweeps" in capsys.readouterr().err
    assert finish(start(*command))[1].count("\n") == 1, "just the warning that straight lines misfit"
    resumed = json.loads((out / "run.json").read_text())["resumed_from"]
    assert resumed["stage"] == "training" and 0 < resumed["step"] < 200
    np.testing.assert_allclose(matrix(out), uninterrupted, atol=1e-4)
    assert (saved / "training.jsonl").read_text() == (out / "training.jsonl").read_text()


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return f"127.0.0.1:{free.getsockname()[1]}"


def finish_all(processes, status=0):
    try:
        return [finish(process, status) for process in processes]
    finally:
        for process in processes:
            process.kill()


def test_two_hosts_agree_with_one_and_one_resumes_their_work(tmp_path, one_device):
    (tmp_path / "set.csv").write_text("target\n" + "none\npesticide\n" * 250)
    job = ("discover", "--example", *QUICK, "--train_steps=20", f"--interventions={tmp_path}/set.csv")
    command = (*job, f"--checkpoint_dir={tmp_path}/saved")
    address = free_address()
    hosts = (f"--coordinator_address={address}", f"--coordinator_bind_address={address}", "--num_processes=2")
    finish_all([start(*command, *hosts, f"--process_id={i}", f"--out={tmp_path}/{i}") for i in range(2)])
    assert not (tmp_path / "1").exists()
    assert len(json.loads((tmp_path / "0/run.json").read_text())["devices"]) == 2

    assert main([*job, f"--out={tmp_path}/alone"]) == main([*command, f"--out={tmp_path}/resumed"]) == 0
    assert (matrix(tmp_path / "0") - matrix(tmp_path / "alone")).abs().mean(axis=None) < 0.005
    np.testing.assert_allclose(matrix(tmp_path / "resumed"), matrix(tmp_path / "0"), atol=1e-4)
    assert json.loads((tmp_path / "resumed/run.json").read_text())["resumed_from"]["step"] == 20


HOST = """
import os, pathlib, signal, sys, time
import numpy as np
from tttscl_jax.cli._launch import Launch, launched
from tttscl_jax.runtime import InputError, Job, replicate, require_same_on_hosts
from tttscl_jax.runtime._checkpoints import Checkpoints

def full_disk(*_):
    raise OSError("full")

def add(state, start, stop):
    return {"sum": state["sum"] + stop - start}

address, process, folder = sys.argv[1], int(sys.argv[2]), pathlib.Path(sys.argv[3])
hosts = {"coordinator_address": address, "coordinator_bind_address": address, "num_processes": 2}
with launched(Launch(**hosts, process_id=process)):
    with Job(checkpoint_dir=folder) as job:
        shared = replicate(np.array([np.nan, process + 1]), job.mesh)
        job.loop("saved", add, {"sum": np.zeros(1)}, 3)
        Checkpoints.save = full_disk
        job.loop("unsaved", add, {"sum": np.zeros(1)}, 3)
    # A slow disk on process 0 must space out the saves, though process 1 has nothing to write.
    saves = []
    Checkpoints.save = lambda *_: saves.append(time.sleep(0.3))
    with Job(checkpoint_dir=folder) as slow:
        slow.loop("slow", add, {"sum": np.zeros(1)}, 100_000)
    assert len(saves) <= 2, len(saves)
    try:
        require_same_on_hosts({"seed": 0, "data": process})
        sys.exit("different tables were accepted")
    except InputError as error:
        assert "different data." in str(error)
    with Job(checkpoint_dir=folder) as again:
        print(np.asarray(shared), len(job.warnings), again.loop("saved", None, {"sum": np.zeros(1)}, 3)["sum"])
    sys.stdout.flush()
    time.sleep(1)
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(20)
"""


def test_hosts_share_nan_survive_a_failed_save_and_obey_sigterm(tmp_path):
    address = free_address()
    hosts = [python("-c", HOST, address, process, tmp_path) for process in range(2)]
    first, second = (out.splitlines()[-1] for out, _ in finish_all(hosts, -signal.SIGTERM))
    assert (first, second) == ("[nan  1.] 1 [3.]", "[nan  1.] 0 [3.]")
