from xml.etree import ElementTree

import networkx as nx
import numpy as np
import pandas as pd
import pydot
import pygraphviz
import pytest
from causallearn.utils.TXT2GeneralGraph import txt2generalgraph

from tttscl_jax import InputError
from tttscl_jax.io import dot_text, graphml_text, tetrad_text, with_record
from tttscl_jax.io._folders import check_writable, write_files
from tttscl_jax.io._graph_files import edges_csv, matrix_csv, read_edges, read_matrix
from tttscl_jax.result import _handovers
from tttscl_jax.result._labelled import labelled_dag

NAMES = ['a "b"', "c -> d; e", "<b>&", "größe 温度", "back\\", "node", "50%"]
CHAIN = np.eye(len(NAMES), k=1, dtype=bool)
DAG = labelled_dag(NAMES, CHAIN, 0.75 * CHAIN)


def test_dot_is_read_by_pydot():
    def name(quoted):
        return quoted[1:-1].replace(r"\"", '"').replace("\\\\", "\\")

    (graph,) = pydot.graph_from_dot_data(dot_text(DAG))
    assert [(name(edge.get_source()), name(edge.get_destination())) for edge in graph.get_edges()] == list(DAG.edges)


def test_graphml_is_read_by_networkx(file):
    assert list(nx.read_graphml(file(graphml_text(DAG))).edges(data=True)) == list(DAG.edges(data=True))


def test_tetrad_text_is_read_by_causal_learn_and_by_us(file):
    path = file(tetrad_text(DAG))
    np.testing.assert_array_equal(txt2generalgraph(str(path)).graph == -1, CHAIN)
    np.testing.assert_array_equal(read_edges(path, NAMES), CHAIN)
    with pytest.raises(InputError, match=r"line 4.*not a directed edge"):
        read_edges(file("Graph Nodes:\na;b\nGraph Edges:\n1. a --- b\n"), ["a", "b"])


def test_a_hidden_cause_is_no_edge_between_columns(file):
    path = file(tetrad_text(DAG, [(NAMES[2], NAMES[0])]))
    assert txt2generalgraph(str(path)).graph[[0, 2], [2, 0]].tolist() == [1, 1]
    np.testing.assert_array_equal(read_edges(path, NAMES), CHAIN)

    dag = labelled_dag(list("abc"), CHAIN[:3, :3], CHAIN[:3, :3])
    dag = _handovers.with_added_columns(
        dag, {"added_columns": [{"name": "h", "role": "hidden", "acts_on": ["c", "a"]}]}
    )
    for read in (nx.read_graphml(file(graphml_text(dag))), nx.nx_agraph.read_dot(file(dot_text(dag)))):
        assert set(read.edges()) == {("a", "b"), ("b", "c"), ("h", "a"), ("h", "c")}
        assert read.nodes["h"]["role"] == "hidden"


def test_graphviz_draws_every_name_as_it_is():
    names = ["% fat", "_% fat", "a &amp; b", r"\N"]
    picture = pygraphviz.AGraph(dot_text(labelled_dag(names, CHAIN[:4, :4], CHAIN[:4, :4])))
    assert set(names) <= set(ElementTree.fromstring(picture.draw(format="svg", prog="dot")).itertext())


def test_tetrads_brackets_mark_its_own_nodes_and_none_of_ours(file):
    names = ["[Na+]", "(age)", "c"]
    text = tetrad_text(labelled_dag(names, CHAIN[:3, :3], CHAIN[:3, :3]))
    assert "[" not in text and "(" not in text and (read_edges(file(text), names) == CHAIN[:3, :3]).all()
    latents = "Graph Nodes:\na;b;c;(L);(M)\n\nGraph Edges:\n1. L --> a\n2. L --> c\n3. a --> M\n4. M --> b\n"
    assert np.argwhere(read_edges(file(latents), list("abc"))).tolist() == [[0, 1]]


def test_names_stay_text_and_come_back(file, rng):
    names = ["=1+1", "'=x", 'a"b', "c,d", "NA", "007", "-", "<script>"]
    matrix = pd.DataFrame(rng.random((8, 8)), names, names)
    assert matrix_csv(matrix).startswith(",'=1+1,''=x,")
    pd.testing.assert_frame_equal(read_matrix(file(matrix_csv(matrix))), matrix, rtol=1e-14)
    assert list(read_matrix(file(",A,B\nb,0.5,0\na,0,0\n")).a) == [0, 0.5]
    for graph in (np.triu(matrix > 0.3, 1), np.zeros((8, 8), bool)):
        np.testing.assert_array_equal(read_edges(file(edges_csv(names, graph, matrix.to_numpy())), names), graph)


def test_edge_lists_as_people_save_them(file):
    assert read_edges(file("Known links\n\nEffect;Cause\r\nb; a\r\n"), ["a", "b"]).tolist() == [
        [False, True],
        [False, False],
    ]
    with pytest.raises(InputError, match=r"line 2: no variable is named 'rian'\. The nearest is 'rain'"):
        read_edges(file("cause,effect\nrian,mud\n"), ["rain", "mud"])
    assert read_edges(file("cause,effect,note\na,b,\nb,a,\n"), ["a", "b"]).sum() == 2
    with pytest.raises(InputError, match="cause and effect"):
        read_edges(file("rain,mud\n"), ["rain", "mud"])


def test_a_failed_write_changes_nothing(tmp_path):
    files = with_record({"a.csv": "old"})
    write_files(tmp_path, files)
    with pytest.raises(UnicodeEncodeError):
        write_files(tmp_path, {"a.csv": "new", "b.csv": "\ud800"})
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == files
    with pytest.raises(InputError, match="overwrite the input"):
        check_writable(tmp_path, ["a.csv"], [tmp_path / "a.csv"])
