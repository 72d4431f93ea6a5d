import numpy as np
import pandas as pd
import pyarrow
import pytest

from tests.oracles import standardized
from tttscl_jax import InputError, read_table
from tttscl_jax.tables._tables import MAX_VARIABLES, as_table

FRAME = pd.DataFrame(np.random.default_rng(0).normal(size=(12, 3)).round(4), columns=["a", "größe", "温度"])
CLEAN = FRAME.to_csv(index=False)


ORDINARY = {
    "clean": CLEAN,
    "semicolons": FRAME.to_csv(index=False, sep=";"),
    "decimal commas": FRAME.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": FRAME.to_csv(index=False, decimal=","),
    "tabs": FRAME.to_csv(index=False, sep="\t"),
    "tabs and spaces, with quotes": '"a" "größe"\t"温度"\n' + "".join(f"{a}\t{b}  {c}\n" for a, b, c in FRAME.values),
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
    "units": CLEAN.replace("\n", "\ng,cm,°C\n", 1),
    "footnote": CLEAN + "\nSource: our own records\n",
    "summaries": FRAME.set_axis([f"s{k}" for k in range(12)]).to_csv() + "Mean,0.1,0.2,0.3\nSD,1,1.1,0.9\n",
    "total on top": pd.concat([FRAME.sum().to_frame().T, FRAME]).to_csv(index=False),
    "NumPy's header": "# " + FRAME.to_csv(index=False, sep=" "),
    "NumPy's header with commas": "# " + CLEAN,
    "per cent and currency": FRAME.assign(a=FRAME.a.map("{}%".format), größe=FRAME.größe.map("${}".format)).to_csv(),
    "euros with decimal commas": FRAME.assign(a=FRAME.a.map("{} €".format)).to_csv(sep=";").replace(".", ","),
    "thousands": FRAME.assign(a=(1e4 * FRAME.a).map("{:,.0f}".format)).to_csv(index=False),
    "saved index": FRAME.to_csv(),
    "R's row labels": FRAME.to_csv(index_label=False),
}


@pytest.mark.parametrize("form", ORDINARY)
def test_ordinary_files_give_the_clean_table(form, file):
    assert_clean(as_table(file(ORDINARY[form])))


def test_binary_files_give_the_clean_table(tmp_path):
    FRAME.to_parquet(tmp_path / "table.parquet")
    FRAME.to_feather(tmp_path / "table.feather")
    FRAME.to_stata(tmp_path / "table.dta", write_index=False, version=118)
    for name in ("table.csv.gz", "table.csv.xz", "table.zip"):
        FRAME.to_csv(tmp_path / name, index=False)
    for name in ("table.feather", "table.dta", "table.csv.gz", "table.csv.xz", "table.zip"):
        assert_clean(as_table(tmp_path / name))
    assert_clean(as_table(pyarrow.Table.from_pandas(FRAME)))
    np.save(tmp_path / "table.npy", FRAME)
    with pd.ExcelWriter(tmp_path / "TABLE.XLSX", engine="openpyxl") as book:
        FRAME.to_excel(book, sheet_name="data", startrow=3, startcol=1, index=False)
        book.sheets["data"]["A1"] = "Field trial"
        FRAME[:1].to_excel(book, sheet_name="notes")
    assert_clean(as_table(tmp_path / "table.parquet"))
    assert_clean(as_table(tmp_path / "table.npy")._replace(names=list(FRAME)))
    assert_clean(as_table(read_table(tmp_path / "TABLE.XLSX", sheet="data")))
    with pytest.raises(InputError, match=r"'data', 'notes'.*--sheet"):
        read_table(tmp_path / "TABLE.XLSX")
    for name in ("broken.xls", "broken.parquet", "broken.npy", "broken.dta", "broken.csv.gz", "broken.zip"):
        (tmp_path / name).write_text("not that")
        with pytest.raises(InputError, match=name):
            read_table(tmp_path / name)


def assert_clean(table):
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
    "'a' has an infinite value at line 14": CLEAN + "inf,2,3\n",
    "1 usable column.*'a' is constant": FRAME.assign(a=1, größe=2).to_csv(index=False),
    "column 4 has a value on line 14, but no name": CLEAN + "1,2,3,4\n",
    "Repair that line": CLEAN + "1,2,3\n" * 600 + "1,2,3,4\n",
    "starts with numbers": FRAME.to_csv(index=False, header=False),
    "starts with numbers, not column names, on line 1": "1,2,NA\n" + FRAME.to_csv(index=False, header=False),
    "line 1: the header has 4 names": "body " + FRAME.to_csv(index=False, sep=" "),
    "line 3: a quotation mark": 'n,a,b\nx,1,2\n"6 inch,3,4\n' + "x,5,6\n" * 3 + 'pipe 8",7,8\n' + "x,9,1\n" * 12,
    "'a' has the text '€3'": "a,b\n" + "".join(f"${k}.5,{k % 3}\n" for k in range(12)) + "€3,1\n",
    "not UTF-8": CLEAN.encode("utf-16"),
    "'1,200' may be decimal or may group thousands": "a;b\n" + "".join(f"1,20{i};{i}\n" for i in range(10)),
}


@pytest.mark.parametrize("message", BAD)
def test_bad_files_name_the_cause(message, file):
    with pytest.raises(InputError, match=f"table.csv.*{message}"):
        as_table(file(BAD[message]))


def test_a_short_row_is_named(file):
    table = as_table(file(CLEAN + "0.5,0.2\n0.1,0.3,\n"))
    assert len(table.x) == 14 and table.warnings[0].startswith("Line(s) 14 have fewer cells")


def test_flags_settle_doubt(file):
    assert read_table(file("a;b\n1,200;1\n"), decimal=",").a.item() == 1.2
    assert_clean(as_table(read_table(file(CLEAN.encode("utf-16")), encoding="utf-16")))
    assert read_table(file("1990,1991\n1,2\n"), header_line=1).to_dict("list") == {"1990": [1], "1991": [2]}
    assert read_table(file("3,4\n1,2\n"), header_line=0).to_dict("list") == {"x0": [3, 1], "x1": [4, 2]}


def test_extreme_units_and_offsets_keep_the_signal():
    table = as_table(FRAME.to_numpy() * [1e200, 1e-200, 1] + [0, 0, 1e9])
    assert table.names == ["x0", "x1", "x2"]
    np.testing.assert_allclose(table.x, standardized(FRAME.to_numpy()), atol=1e-5)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (np.ones(20), "1-dimensional"),
        (np.ones((10, MAX_VARIABLES + 1)), "limit"),
        (FRAME.assign(a=[*range(11), "ten"]), "'ten' at row 11"),
    ],
)
def test_bad_frames_name_the_cause(table, message):
    with pytest.raises(InputError, match=message):
        as_table(table)


def test_stata_labels_make_categories_only_where_they_cover_every_value(tmp_path, rng):
    frame = pd.DataFrame({"age": rng.integers(20, 91, 300), "answer": rng.integers(1, 4, 300)})
    labels = {"age": {90: "90 or older"}, "answer": {1: "yes", 2: "no", 3: "no"}}
    frame.to_stata(tmp_path / "table.dta", write_index=False, value_labels=labels)
    read = read_table(tmp_path / "table.dta")
    assert read.age.tolist() == frame.age.tolist() and as_table(read).categories == {"answer": ["no", "yes"]}


def test_a_stored_index_of_real_columns_is_kept(tmp_path):
    FRAME.set_index(["a", "größe"]).to_parquet(tmp_path / "table.parquet")
    assert_clean(as_table(tmp_path / "table.parquet"))
