"""Each program reads back the graph that it is handed."""

import json
import shutil
import subprocess
from pathlib import Path
from urllib.parse import unquote

import networkx as nx
import pandas as pd
import pytest

from tttscl_jax import Result
from tttscl_jax.result import _handovers

NAMES = ["age (years)", "dose, mg", "温度 -> x", 'a "b" \\', "alone", "node", "graph", "edge"]
RUN = {"added_columns": [{"name": "hidden_1", "role": "hidden", "acts_on": NAMES[2:4]}]}
EDGES = {(NAMES[0], NAMES[1]), (NAMES[0], NAMES[2]), (NAMES[1], NAMES[2])}
ALL_EDGES = EDGES | {("hidden_1", name) for name in NAMES[2:4]}


@pytest.fixture
def dag():
    graph = nx.DiGraph(EDGES)
    graph.add_nodes_from(NAMES)
    return _handovers.with_added_columns(graph, RUN)


def test_dowhy_adjusts_for_the_confounder(dag, rng):
    dowhy = pytest.importorskip("dowhy")
    table = pd.DataFrame(rng.normal(size=(50, len(NAMES))), columns=NAMES)
    model = dowhy.CausalModel(table, NAMES[1], NAMES[2], graph=_handovers.dowhy_graph(dag))
    assert model.identify_effect().get_backdoor_variables() == [NAMES[0]]
    model = dowhy.CausalModel(table, NAMES[3], NAMES[2], graph=_handovers.dowhy_graph(dag))
    assert model.get_common_causes() == ["hidden_1"]


def test_pgmpy_knows_what_is_latent(dag):
    pytest.importorskip("pgmpy")
    graph = _handovers.pgmpy_graph(dag)
    assert set(graph.edges) == ALL_EDGES and graph.latents == {"hidden_1"} and "alone" in graph
    assert graph.is_dconnected(NAMES[2], NAMES[3]) and not graph.is_dconnected(NAMES[0], NAMES[3])


def test_pgmpy_reads_a_series_from_its_dagitty_text():
    base = pytest.importorskip("pgmpy.base")
    result = Result.load(Path(__file__).parents[1] / "stored/format_2/series")
    read = base.DAG.from_dagitty(result.to_dagitty())
    assert set(read.edges) == set(result.to_pgmpy().edges) == set(result.to_dowhy().edges) > set(result.dag.edges)
    assert "hidden_1" in read.latents


def test_dagitty_reads_every_name(dag, tmp_path):
    if not shutil.which("Rscript") or subprocess.run(["Rscript", "-e", "library(dagitty)"], check=False).returncode:
        pytest.skip("needs R's dagitty, which .ci/run installs where it can")
    (tmp_path / "graph").write_text(_handovers.dagitty(dag), "utf-8")
    script = """g <- dagitty::dagitty(paste(readLines("graph", encoding = "UTF-8"), collapse = "\\n"))
    found <- list(nodes = names(g), edges = dagitty::edges(g)[1:2], latent = dagitty::latents(g))
    writeLines(jsonlite::toJSON(found), useBytes = TRUE)"""
    (tmp_path / "read.R").write_text(script)
    read = json.loads(subprocess.run(["Rscript", "read.R"], cwd=tmp_path, capture_output=True, check=True).stdout)
    assert set(map(unquote, read["nodes"])) == {*NAMES, "hidden_1"} and read["latent"] == ["hidden_1"]
    assert {(unquote(edge["v"]), unquote(edge["w"])) for edge in read["edges"]} == ALL_EDGES
