import dataclasses
import re
from pathlib import Path

import pytest

import tttscl_jax
from tests.commands import finish, python
from tttscl_jax import graphs, models, scoring, search, simulation, training
from tttscl_jax.api import Workload
from tttscl_jax.cli._launch import Launch
from tttscl_jax.io._delimited import Layout
from tttscl_jax.pretraining import Pretraining
from tttscl_jax.settings import Settings

DOCS = Path(__file__).parents[1] / "docs"


def code(page):
    """It holds its own assertions."""
    joined = "\n".join(re.findall(r"```python\n(.*?)```", (DOCS / page).read_text(), re.DOTALL))
    assert "assert " in joined
    return joined


def test_the_library_examples_run():
    exec(code("library.md"), {})


def test_the_research_examples_run(one_device):
    exec(code("research.md"), {"__name__": "research"})


@pytest.mark.parametrize("page", ["hidden.md", "series.md"])
def test_a_page_goes_from_a_file_to_its_answer(page, tmp_path, monkeypatch, one_device):
    monkeypatch.chdir(tmp_path)
    exec(code(page), {})


def shows_its_output(page, printed):
    """The last digits differ between releases of JAX."""
    shown = "".join(re.findall(r"```text\n(.*?)```", (DOCS / page).read_text(), re.DOTALL))
    return re.sub(r"\d[\d.,]*", "0", shown).split() == re.sub(r"\d[\d.,]*", "0", printed).split()


def test_the_studies_run(tmp_path, monkeypatch, one_device, capsys):
    monkeypatch.chdir(tmp_path)
    exec(code("studies.md"), {})
    assert shows_its_output("studies.md", capsys.readouterr().out)


def test_the_tutorial_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert shows_its_output("tutorial.md", finish(python("-c", code("tutorial.md")))[0])
    assert "recovery" in (tmp_path / "results/report.html").read_text()


def test_every_link_between_pages_has_its_heading():
    def headings(page):
        titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return {"", *(re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles)}

    for page in [*DOCS.glob("*.md"), DOCS.parent / "README.md"]:
        for target, heading in re.findall(r"\]\(([\w/]+\.md)?(?:#([\w-]+))?\)", page.read_text()):
            assert heading in headings(page.parent / target if target else page), page


def test_every_public_name_and_flag_is_documented():
    text = "".join(path.read_text() for path in DOCS.glob("*.md"))
    names = [
        name
        for module in (tttscl_jax, graphs, scoring, search, simulation, models, training)
        for name in module.__all__
    ]
    flags = [
        field.name
        for kind in (Settings, Launch, Layout, Pretraining, Workload, simulation.Simulation)
        for field in dataclasses.fields(kind)
    ]
    in_code = " ".join(re.findall(r"```.*?```|`.*?`", text, re.DOTALL))
    assert [name for name in names if not re.search(rf"\b{name}\b", in_code)] == []
    assert [flag for flag in flags if not re.search(rf"--(\[?no\]?)?{flag}\b", text)] == []
