import dataclasses
import re
from pathlib import Path

from tttscl_jax import graphs, scoring, search, simulation
from tttscl_jax.cli._launch import Launch
from tttscl_jax.methods._settings import Settings

DOCS = Path(__file__).parents[1] / "docs"


def test_the_library_examples_run():
    blocks = re.findall(r"```python\n(.*?)```", (DOCS / "library.md").read_text(), re.DOTALL)
    assert len(blocks) == 4
    exec("\n".join(blocks), {})  # they hold their own assertions


def test_every_public_name_and_flag_is_documented():
    text = "".join(path.read_text() for path in DOCS.glob("*.md"))
    names = [name for module in (graphs, scoring, search, simulation) for name in module.__all__]
    flags = [field.name for kind in (Settings, Launch, simulation.Simulation) for field in dataclasses.fields(kind)]
    assert [name for name in names if name not in text] == []
    assert [flag for flag in flags if not re.search(rf"--(\[?no\]?)?{flag}\b", text)] == []
