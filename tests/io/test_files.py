import numpy as np
import pandas as pd
import pytest

from tests.oracles import standardized
from tttscl_jax import InputError
from tttscl_jax.io._folders import check_writable, write_files
from tttscl_jax.io._graph_files import edges_csv, matrix_csv, read_edges, read_matrix
from tttscl_jax.io._tables import MAX_VARIABLES, as_table, read_table

FRAME = pd.DataFrame(np.random.default_rng(0).normal(size=(12, 3)).round(4), columns=["a", "größe", "温度"])
CLEAN = FRAME.to_csv(index=False)


@pytest.fixture
def file(tmp_path):
    def write(content):
        path = tmp_path / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


ORDINARY = {
    "clean": CLEAN,
    "semicolons": FRAME.to_csv(index=False, sep=";"),
    "decimal commas": FRAME.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": FRAME.to_csv(index=False, decimal=","),
    "tabs": FRAME.to_csv(index=False, sep="\t"),
    "aligned": FRAME.to_string(index=False),
    "spaces after commas": CLEAN.replace(",", ", "),
    "quoted": FRAME.to_csv(index=False, quoting=1),
    "Windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "title": "Field trial, 2024\n\n" + CLEAN,
    "title from a spreadsheet": "Field trial,,\n,,\n" + CLEAN,
    "comment": "# made by a, b, c\n" + CLEAN,
    "separator hint": "sep=;\n" + FRAME.to_csv(index=False, sep=";"),
    "empty rows": CLEAN.replace("\n", "\n\n,,\n"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "saved index": FRAME.to_csv(),
    "R's row labels": FRAME.to_csv(index_label=False),
}


@pytest.mark.parametrize("form", ORDINARY)
def test_ordinary_files_give_the_clean_table(form, file):
    table = read_table(file(ORDINARY[form]))
    assert table.names == list(FRAME)
    np.testing.assert_allclose(table.x, standardized(FRAME.to_numpy()), atol=1e-6)


BAD = {
    "is empty": "",
    "1 column": FRAME[["a"]].to_csv(index=False),
    "9 row": FRAME[:9].to_csv(index=False),
    "0 row": "a,b\n",
    "more than one column named 'a'": CLEAN.replace("größe", "a"),
    "'größe' has the text 'high' at line 14": CLEAN + "1,high,3\n",
    "'a' has the text 'high' at line 14": ORDINARY["decimal commas"] + "high;2;3\n",
    "'温度' has a missing value at line 14": CLEAN + "1,2\n",
    "'a' has a missing value at line 14": CLEAN + "NA,2,3\n",
    "'a' has an infinite value at line 14": CLEAN + "inf,2,3\n",
    "'a' is constant": FRAME.assign(a=1).to_csv(index=False),
    "column 4 has a value on line 14, but no name": CLEAN + "1,2,3,4\n",
    "Repair that line": CLEAN + "1,2,3\n" * 600 + "1,2,3,4\n",
    "starts with numbers": FRAME.to_csv(index=False, header=False),
    "'a' has the text '1 200,5' at line 2": "a;b\n" + "".join(f"1 20{i},5;{i},5\n" for i in range(10)),
    "not UTF-8": CLEAN.encode("utf-16"),
    "'1,200' may be decimal or may group thousands": "a;b\n" + "".join(f"1,20{i};{i}\n" for i in range(10)),
}


@pytest.mark.parametrize("message", BAD)
def test_bad_files_name_the_cause(message, file):
    with pytest.raises(InputError, match=f"table.csv.*{message}"):
        read_table(file(BAD[message]))


def test_the_decimal_flag_settles_doubt(file):
    table = read_table(file("a;b\n" + "".join(f"1,20{i};{i}\n" for i in range(10))), decimal=",")
    np.testing.assert_allclose(table.x[:, 0], table.x[:, 1], atol=1e-5)


def test_extreme_units_and_offsets_keep_the_signal():
    table = as_table(FRAME.to_numpy() * [1e200, 1e-200, 1] + [0, 0, 1e9])
    assert table.names == ["x0", "x1", "x2"]
    np.testing.assert_allclose(table.x, standardized(FRAME.to_numpy()), atol=1e-5)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (np.ones(20), "1-dimensional"),
        (np.ones((10, MAX_VARIABLES + 1)), "limit"),
        (np.ma.masked_greater(FRAME.to_numpy(), 1), "missing"),
        (FRAME.assign(a=pd.date_range("2020", periods=12)), "datetime"),
    ],
)
def test_bad_frames_name_the_cause(table, message):
    with pytest.raises(InputError, match=message):
        as_table(table)


def test_names_stay_text_and_come_back(file, rng):
    names = ["=1+1", "'=x", 'a"b', "c,d", "NA", "007", "-", "<script>"]
    matrix = pd.DataFrame(rng.random((8, 8)), names, names)
    assert matrix_csv(matrix).startswith(",'=1+1,''=x,")
    pd.testing.assert_frame_equal(read_matrix(file(matrix_csv(matrix))), matrix, rtol=1e-14)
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
    write_files(tmp_path, {"a.csv": "old", "notes.txt": "mine"})
    with pytest.raises(UnicodeEncodeError):
        write_files(tmp_path, {"a.csv": "new", "b.csv": "\ud800"})
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a.csv": "old", "notes.txt": "mine"}
    with pytest.raises(InputError, match="overwrite the input"):
        check_writable(tmp_path, ["a.csv"], [tmp_path / "a.csv"])
