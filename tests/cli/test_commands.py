import json
from pathlib import Path

import networkx as nx
import pandas as pd
import pytest

from tests.commands import finish, matrix, start
from tttscl_jax.cli._main import main


def test_the_example_runs_with_the_default_preset(tmp_path, cache_dir):
    out, err = finish(start(cache_dir, "discover", "--example", f"--out={tmp_path}"))
    run = json.loads((tmp_path / "run.json").read_text())
    assert run["metrics"]["auprc"] > 95 and run["metrics"]["shd"] <= 1
    assert "rainfall -> soil_moisture" in out and "AUROC" in out and "Devices: 1 x cpu" in err and "training" in err
    assert run["format_version"] == 1 and run["resumed_from"] is None and len(run["devices"]) == 1
    assert run["seconds"]["training"]["compile"] > 0 and run["search"]["chains_agree"]
    assert {path.name for path in (tmp_path / "stages").iterdir()} == {
        "seed.csv",
        "best.csv",
        "ensemble.csv",
        "network.csv",
    }
    pd.testing.assert_frame_equal(matrix(tmp_path), matrix(tmp_path, "stages/network.csv"))
    edges = pd.read_csv(tmp_path / "edges.csv")
    assert list(edges) == ["cause", "effect", "probability"]
    assert nx.is_directed_acyclic_graph(nx.from_pandas_edgelist(edges, "cause", "effect", create_using=nx.DiGraph))
    assert len((tmp_path / "training.jsonl").read_text().splitlines()) == run["settings"]["train_steps"]


def test_simulate_discover_evaluate(tmp_path, capsys):
    assert (
        main(
            [
                "simulate",
                f"--out={tmp_path}",
                "--variables=5",
                "--edges_per_variable=1",
                "--noise=uniform",
                "--rows=500",
            ]
        )
        == 0
    )
    (tmp_path / "flags").write_text("--nonetwork\n--nocache\n--mechanism=linear\n--noise=fitted\n")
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
        (["--example", "--num_processes=2"], "--coordinator_address"),
        (["--example", "--out=edges.csv"], "Cannot write"),
        (["--data=edges.csv"], "overwrite the input"),
        (["--example", "extra"], "extra"),
    ],
)
def test_bad_input_gets_status_2_and_loses_nothing(arguments, message, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("edges.csv").write_text("earlier")
    assert main(["discover", "--out=.", "--nocache", *arguments]) == 2
    assert message in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_help_and_the_flag_files(capsys):
    assert main(["discover", "--help"]) == main(["--help"]) == 0
    assert "--edge_penalty" in capsys.readouterr().out
    assert main(["uncover"]) == 2
    flag_files = list(Path(__file__).parents[2].glob("scripts/flags/*.flags"))
    assert flag_files
    for path in flag_files:
        assert main(["discover", f"--flagfile={path}"]) == 2
        assert "--out is required" in capsys.readouterr().err, "every flag in it was understood"
