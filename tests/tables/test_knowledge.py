import numpy as np
import pandas as pd
import pytest

from tttscl_jax import InputError
from tttscl_jax.io._names import Names
from tttscl_jax.tables import as_table, experiments_of
from tttscl_jax.tables._knowledge import Knowledge

NAMES = Names(["age", "sex", "dose 1", "dose 2", "cure"], absent=["id"])


def constraints(path):
    known = Knowledge(NAMES)
    known.add_file(path)
    return known.constraints(2)


def test_a_tetrad_file_gives_its_masks(file):
    text = "/knowledge\naddtemporal\n\n1* Age sex id\n2 dose*\n3 cure\n\n"
    text += 'forbiddirect\nsex cure\n\nrequiredirect\n"dose 1" "dose 2"'
    allowed, required = constraints(file("\ufeff" + text.replace("\n", "\r\n")))
    assert allowed.tolist() == [[0, 0, 1, 1, 1], [0, 0, 1, 1, 0], [0, 0, 0, 1, 1], [0, 0, 0, 0, 1], [0, 0, 0, 0, 0]]
    assert np.argwhere(required).tolist() == [[2, 3]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "requiredirect\nage cure\nforbiddirect\nage cure",
            "age -> cure is required by .*line 2, but forbidden by .*line 4",
        ),
        ("addtemporal\n1 age\n2 cure\nrequiredirect\ncure age", "cure -> age is required .* forbidden by the tiers"),
        ("requiredirect\nage sex\nsex cure\ncure age", "cycle age -> sex -> cure -> age"),
        ("forbiddirect\nage curre", "line 2: no variable is named 'curre'. The nearest is 'cure'"),
        ("addtemporal\n1 age\n2 age", "'age' is in more than one tier"),
        ("requiredirect\nid cure", "not in use"),
        ("requiredirect\nage cure\ndose* cure", "3 required parents"),
        ("age,cure", "line 1: expected one of the headings addtemporal"),
    ],
)
def test_bad_knowledge_is_refused_by_name(text, message, file):
    with pytest.raises(InputError, match=message):
        constraints(file(text))


def table(rows):
    values = np.random.default_rng(0).normal(size=(rows, 6))
    return as_table(pd.DataFrame(values, columns=[*NAMES.present, "id"]), drop="id")


@pytest.mark.parametrize(
    "targets",
    [
        [None, "dose 1", ["age", "cure"], *[""] * 7],
        pd.DataFrame({"Target": [np.nan, "DOSE 1", "age;cure", *["id"] * 7]}),
        'condition,target\na,\nb,dose 1\nc,"age, cure"\n' + "a,\n" * 7,
        "target\n\ndose 1\nage cure\n" + "\n" * 7,
    ],
)
def test_targets_in_any_form_give_the_same_cells(targets, file):
    targets = file(targets) if isinstance(targets, str) else targets
    assert np.argwhere(experiments_of(targets, table(10)).cells).tolist() == [[1, 2], [2, 0], [2, 4]]
    with pytest.raises(InputError, match="has 10 rows, but the table has 11"):
        experiments_of(targets, table(11))


def test_an_unknown_target_is_named_with_its_row():
    with pytest.raises(InputError, match=r"row 2: no variable is named 'cur'\. The nearest is 'cure'"):
        experiments_of([None, "cur"] * 5, table(10))
