import importlib.metadata
import json
import shutil
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from tests.commands import QUICK, finish, matrix, start
from tttscl_jax.cli._main import main


def test_the_example_runs_with_the_default_preset(tmp_path, monkeypatch):
    monkeypatch.delenv("XLA_FLAGS")
    out, err = finish(start("discover", "--example", f"--out={tmp_path}"))
    run = json.loads((tmp_path / "run.json").read_text())
    assert run["metrics"]["auprc"] > 95 and run["metrics"]["shd"] <= 1
    assert "rainfall -> soil_moisture" in out and "AUROC" in out and "Devices: 1 x cpu" in err and "training" in err
    assert run["format_version"] == 5 and run["resumed_from"] is None and len(run["devices"]) == 1
    assert run["seconds"]["training"]["run"] > 0 and run["search"]["chains_agree"]
    assert {path.name for path in (tmp_path / "stages").iterdir()} == {
        "seed.csv",
        "best.csv",
        "ensemble.csv",
        "network.csv",
    }
    pd.testing.assert_frame_equal(matrix(tmp_path), matrix(tmp_path, "stages/network.csv"))
    edges = pd.read_csv(tmp_path / "edges.csv")
    assert list(edges) == ["cause", "effect", "probability", "sign", "strength"] and "All checks passed" in out
    assert nx.is_directed_acyclic_graph(nx.from_pandas_edgelist(edges, "cause", "effect", create_using=nx.DiGraph))
    assert len((tmp_path / "training.jsonl").read_text().splitlines()) == run["settings"]["train_steps"]
    effect = finish(start("effect", f"--result={tmp_path}", "--cause=pesticide", "--effect=pests", "--json"))[0]
    assert json.loads(effect)["interval"][1] < 0 and not (tmp_path / "rows.npz").exists()


def test_simulate_discover_evaluate(tmp_path, capsys, one_device):
    recipe = ["--variables=5", "--edges_per_variable=1", "--noise=uniform", "--rows=500"]
    assert main(["simulate", f"--out={tmp_path}", *recipe]) == 0
    # The profiler records every operation of every sweep.
    (tmp_path / "flags").write_text("--nonetwork\n--mechanism=linear\n--noise=fitted\n--sweeps=10\n")
    truth, out = f"--truth={tmp_path}/truth.csv", tmp_path / "out"
    flags = [f"--flagfile={tmp_path}/flags", f"--profile_dir={tmp_path}/trace"]
    assert main(["discover", f"--data={tmp_path}/data.csv", f"--out={out}", truth, *flags]) == 0
    assert list((tmp_path / "trace").rglob("*.xplane.pb"))
    capsys.readouterr()
    assert main(["evaluate", f"--result={out}", truth, "--json"]) == 0
    figures = json.loads(capsys.readouterr().out)
    assert figures == json.loads((out / "run.json").read_text())["metrics"]
    assert figures["f1"] == 100


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--data=nowhere.csv"], "nowhere.csv"),
        ([], "--data=FILE or --example"),
        (["--example", "--chians=3"], "chians"),
        (["--example", "--chains=0"], "chains must be"),
        (["--example", "--preset=huge"], "preset"),
        (["--example", "--truth=nowhere.csv"], "nowhere.csv"),
        (["--example", "--flagfile=nowhere"], "nowhere"),
        (["--example", "--num_processes=2", "--out=new"], "--coordinator_address"),
        (["--example", "--out=edges.csv"], "Cannot write"),
        (["--data=edges.csv"], "overwrite the input"),
        (["--example"], "edges.csv is not from tttscl"),
        (["--example", "extra"], "extra"),
        (["--example", "--profile_dir=edges.csv", "--out=new"], "Cannot write"),
        (["--example", f"--out={'x' * 300}"], "Cannot write"),
        (["--example", "--checkpoint_dir=gs://bucket/saved"], "is a URL"),
        (["--example", "--seed_graph=notars"], "notears, pc, random"),
        (["--example", "--seeds=1,two"], "--seeds=0,1,2"),
        (["--example", "--tables=a.csv"], "--tables"),
    ],
)
def test_bad_input_gets_status_2_and_loses_nothing(arguments, message, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    earlier = "a,b\n" + "".join(f"{k**0.5},{k**1.5}\n" for k in range(12))
    Path("edges.csv").write_text(earlier)
    assert main(["discover", "--out=.", "--nocache", *arguments]) == 2
    assert message in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.iterdir()] == [earlier]


def test_help_and_the_flag_files(capsys):
    assert main(["discover", "--help"]) == main(["--help"]) == 0
    assert "--edge_penalty" in capsys.readouterr().out
    assert main(["uncover"]) == 2
    flag_files = list(Path(__file__).parents[2].glob("scripts/flags/*.flags"))
    assert flag_files
    for path in flag_files:
        assert main(["discover", f"--flagfile={path}"]) == 2
        assert "--out is required" in capsys.readouterr().err, "every flag in it was understood"


def test_many_tables_and_seeds_with_a_seed_graph_and_a_prior(tmp_path, rng, one_device):
    for name, rows in (("north", 150), ("south", 140)):
        pd.DataFrame(rng.normal(size=(rows, 3)).cumsum(1), columns=list("abc")).to_csv(tmp_path / f"{name}.csv")
    (tmp_path / "seed.csv").write_text("cause,effect\nc,a\n")
    (tmp_path / "prior.csv").write_text(",a,b\na,0,0\nb,0.5,0\n")
    given = [f"--seed_graph={tmp_path}/seed.csv", f"--edge_prior={tmp_path}/prior.csv", "--keep_training_set"]
    many = [f"--tables={tmp_path}/north.csv,{tmp_path}/south.csv", "--seeds=3,4", f"--out={tmp_path}/out"]
    (tmp_path / "truth.csv").write_text("cause,effect\nb,a\n")
    assert main(["discover", *many, f"--truth={tmp_path}/truth.csv"]) == 2
    given.append(f"--truth={tmp_path}/truth.csv,{tmp_path}/seed.csv")
    assert main(["discover", *many, *given, *QUICK, "--nonetwork", "--nohidden_causes"]) == 0
    for name, rows, seed in [("north", 150, 3), ("north", 150, 4), ("south", 140, 3), ("south", 140, 4)]:
        folder = tmp_path / "out" / name / f"seed_{seed}"
        run = json.loads((folder / "run.json").read_text())
        assert (run["rows"], run["seed"], run["settings"]["seed_graph"]) == (rows, seed, "given")
        assert (run["metrics"]["f1"] > 0) == (name == "north")
        assert matrix(folder, "stages/seed.csv").stack().loc[lambda p: p > 0].index.tolist() == [("c", "a")]
        assert matrix(folder).loc["a", "b"] == 0 and matrix(folder).loc["b", "a"] > 0.9
        assert np.load(folder / "training_set.npz")["tables"].shape[1:] == (rows, 3)


def test_the_benchmark_reports_each_rate(tmp_path, capsys, one_device):
    small = ["--variables=3", "--rows=200", "--scale=0.001", "--chains=32"]
    assert main(["benchmark", f"--out={tmp_path}", *small]) == 0
    rates = json.loads((tmp_path / "benchmark.json").read_text())["rates"]
    kinds = ["linear_scores", "nonlinear_scores", "adaptive_scores", "order_moves", "edge_moves", "training_steps"]
    assert list(rates) == kinds and rates["order_moves"]["count"] == 32 * 3
    assert all(1 < rate["per_second"] < 1e10 for rate in rates.values())
    assert capsys.readouterr().out.count("a second") == len(kinds)


@pytest.mark.parametrize(
    ("command", "held", "message"),
    [
        (["discover", "--example", "--out={}"], "adag", "a pre-trained model"),
        (["discover", "--example", "--out={}"], "prediction", "a prediction"),
        (["predict", "--checkpoint_dir=a", "--data=b.csv", "--out={}"], "result", "a result"),
        (["pretrain", "--checkpoint_dir={}"], "result", "a result"),
        (["benchmark", "--out={}"], "adag", "a pre-trained model"),
    ],
)
def test_a_folder_with_another_kind_of_output_is_refused(command, held, message, tmp_path, capsys):
    shutil.copytree(Path(__file__).parents[1] / "stored/format_1" / held, tmp_path, dirs_exist_ok=True)
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    assert main([word.format(tmp_path) for word in command]) == 2
    assert message in capsys.readouterr().err
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.*")} == before


def test_the_version_is_printed(capsys):
    assert (
        main(["--version"]) == 0 and capsys.readouterr().out == f"tttscl {importlib.metadata.version('tttscl_jax')}\n"
    )
