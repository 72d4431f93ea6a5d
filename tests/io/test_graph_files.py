import sys
from xml.etree import ElementTree

import networkx as nx
import numpy as np
import pandas as pd
import pydot
import pygraphviz
import pytest
from causallearn.utils.TXT2GeneralGraph import txt2generalgraph

from tttscl_jax import InputError
from tttscl_jax.io import Names, dot_text, graphml_text, read_edges, tetrad_text, with_record
from tttscl_jax.io._folders import check_writable, write_files
from tttscl_jax.io._graph_files import edges_csv, matrix_csv, read_matrix
from tttscl_jax.result import _handovers
from tttscl_jax.result._labelled import labelled_dag
from tttscl_jax.tables import dag_of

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
        read_edges(file("rain,mud,wet\n"), ["rain", "mud"])


@pytest.mark.parametrize(
    "text",
    [
        "From\tTo\nAGE\tblood pressure\n\nblood pressure\tstroke\n",
        "age;blood pressure\nblood pressure;stroke\n",
        "My model\n# a -> b\nage -> blood pressure\nstroke <- blood pressure\n",
        "age --> blood pressure → stroke",
        '// mine\nstrict digraph G {\n rankdir=LR; n1 [label="blood pressure"];\n age -> n1 -> stroke }',
        'g <- dagitty(\'dag {\nbb="0,0,1,1"\nage [exposure,pos="1,2"]\nstroke <- "blood pressure" <- {age}\n}\')',
        "dag { age -> blood%20pressure; U [latent]; blood%20pressure -> U -> stroke }",
        "Graph Nodes:\nage;blood%20pressure;stroke\n\nGraph Edges:\n"
        "1. age --> blood%20pressure\n2. stroke <-- blood%20pressure\n",
    ],
)
def test_a_dag_is_read_as_people_write_it(text, file):
    names = Names(["age", "blood pressure", "stroke"])
    for given in (file(text), text):
        dag = dag_of(given, names)
        assert (dag.edges == CHAIN[:3, :3]).all() and not dag.reach.size


def test_our_own_files_give_the_dag_back_with_its_hidden_cause():
    hidden = {"added_columns": [{"name": "h", "role": "hidden", "acts_on": [NAMES[0], NAMES[5]]}]}
    whole = _handovers.with_added_columns(DAG, hidden)
    for given in (whole, dot_text(whole), _handovers.dagitty(whole), tetrad_text(DAG, [(NAMES[0], NAMES[5])])):
        dag = dag_of(given, Names(NAMES))
        assert (dag.edges == CHAIN).all() and np.argwhere(dag.reach).tolist() == [[0, 0], [0, 5]]


def test_a_column_that_is_left_out_is_latent():
    dag = dag_of([("a", "m"), ("m", "b"), ("m", "c")], Names("abc", absent="m"))
    assert np.argwhere(dag.edges).tolist() == [[0, 1], [0, 2]] and dag.reach.tolist() == [[False, True, True]]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("a -> b -> c -> a", "has the cycle a -> b -> c -> a"),
        ("dag { a -> b; b -- c }", "b -- c is not a directed edge"),
        ("a -> b\nb -- c", "line 2: b -- c is not a directed edge"),
        ("graph {\n a -- b }", "not a directed edge"),
        ("dag { a -> b", "brace is not closed"),
        ("digraph { a -> -> b }", "not valid DOT"),
        ("a -> bb", "The nearest is 'b'"),
        (["ab"], "as a cause and an effect"),
    ],
)
def test_a_dag_that_is_none_is_refused(given, message):
    with pytest.raises(InputError, match=message):
        dag_of(given, Names("abc"))


def test_a_failed_write_changes_nothing(tmp_path):
    files = with_record({"a.csv": "old"})
    write_files(tmp_path, files)
    with pytest.raises(UnicodeEncodeError):
        write_files(tmp_path, {"a.csv": "new", "b.csv": "\ud800"})
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == files
    with pytest.raises(InputError, match="overwrite the input"):
        check_writable(tmp_path, ["a.csv"], [tmp_path / "a.csv"])


def test_dot_without_graphviz_names_the_cause(file, monkeypatch):
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    with pytest.raises(InputError, match="pygraphviz did not load"):
        read_edges(file("digraph { a -> b }"), ["a", "b"])
