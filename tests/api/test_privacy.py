"""What a saved result holds of the table, and how it finds the table again."""

import json
import shutil
import stat

import numpy as np
import pandas as pd
import pytest

import tttscl_jax
from tests.commands import QUICK
from tttscl_jax import InputError, Result
from tttscl_jax.cli._main import main

pytestmark = pytest.mark.usefixtures("one_device")
N = 201
LINEAR = {"mechanism": "linear", "noise": "gaussian", "chains": 32, "network": False}


def ward(rng):
    dose = rng.normal(50, 10, N)
    table = pd.DataFrame({"dose": dose, "level": 2 * dose + rng.normal(0, 5, N)})
    return table.set_axis([f"Patient Smith {k}" for k in range(N)])


def test_no_file_holds_a_label_or_a_cell_unless_asked(rng, tmp_path):
    table = ward(rng).assign(cost=rng.exponential(900, N) * (rng.random(N) < 0.2), diet=["Kosher", *"ab" * (N // 2)])
    table.iloc[7, 0] = 987654.321
    result = tttscl_jax.discover(table, checkpoint_dir=tmp_path / "private")
    assert result.run["checks"]["outliers"]["cells"][0]["row"] == "Patient Smith 7"
    result.save(tmp_path / "private")
    saved = b"".join(path.read_bytes() for path in (tmp_path / "private").rglob("*") if path.is_file())
    for secret in ("Smith", "Kosher", "987654"):
        assert secret.encode() not in saved and secret not in result._repr_html_()
    assert not (tmp_path / "private/rows.npz").exists()

    with np.load(tmp_path / "private/model.npz") as model:
        for j, name in enumerate(["dose", "level", "cost"]):
            encoder = {key.removeprefix("sim.encoder."): model[key][j] for key in model if "encoder" in key}
            ends = encoder["mean"] + encoder["scale"] * encoder["warp.knots"][[0, -1]]
            stored = model["units"][0, j] + model["units"][1, j] * np.r_[ends, encoder["steps.values"].ravel()]
            cells = table[name][table[name] > 0].sort_values().to_numpy()[[0, 1, -2, -1]]
            assert not np.isclose(stored[:, None], cells, rtol=1e-4).any()

    result.save(tmp_path / "whole", rows=True)
    assert "Patient Smith 7" in (tmp_path / "whole/run.json").read_text()
    Result.load(tmp_path / "whole").save(tmp_path / "whole")
    Result.load(tmp_path / "whole").save(tmp_path / "shared")
    assert (tmp_path / "whole/rows.npz").exists() and not (tmp_path / "shared/rows.npz").exists()
    assert "Smith" not in (tmp_path / "shared/run.json").read_text()


def test_a_training_set_holds_no_real_past(rng, tmp_path):
    tttscl_jax.discover(ward(rng), lags=1, keep_training_set=True, **LINEAR).save(tmp_path)
    tables = Result.load(tmp_path).training_set.tables
    assert np.isfinite(tables[..., :2]).all() and np.isnan(tables[..., 2:]).all()


def test_an_effect_reads_the_table_again_and_notices_another(rng, tmp_path, capsys):
    table, study = ward(rng), tmp_path / "study"
    study.mkdir()
    table.assign(dose=table.dose.mask(table.dose > 70, -1)).to_csv(study / "ward.csv", sep=";", encoding="utf-16")
    flags = ["--encoding=utf-16", "--missing=dose=-1", "--context=dose", "--nonetwork", *QUICK]
    assert main(["discover", f"--data={study}/ward.csv", f"--out={study}/out", *flags]) == 0
    study = study.rename(tmp_path / "moved together")

    def effect(*more):
        capsys.readouterr()
        status = main(
            ["effect", f"--result={study}/out", "--cause=dose", "--effect=level", "--values=50,51", "--json", *more]
        )
        out, err = capsys.readouterr()
        return json.loads(out)["mean"] if status == 0 else err

    answer = effect()
    assert answer == pytest.approx(2, abs=0.1)
    shutil.move(study / "ward.csv", tmp_path / "elsewhere.csv")
    assert "has moved" in effect() and "--data" in effect()
    assert effect(f"--data={tmp_path}/elsewhere.csv") == answer
    table.to_csv(study / "ward.csv", sep=";", encoding="utf-16")
    assert "has changed" in effect() and "--data" in effect()


def test_a_table_from_memory_is_given_again_with_its_experiments(rng, tmp_path):
    table = ward(rng)
    result = tttscl_jax.discover(table, interventions=["dose"] * 100 + [None] * (N - 100), **LINEAR)
    result.save(tmp_path)
    with pytest.raises(InputError, match=r"no file.*--data"):
        Result.load(tmp_path).effect("dose", "level")
    table.to_csv(tmp_path / "ward.csv", index=False)
    for data in (table, tmp_path / "ward.csv"):
        assert Result.load(tmp_path, data=data).effect("dose", "level").mean == result.effect("dose", "level").mean


def test_other_peoples_files_and_modes_stay(rng, tmp_path):
    result = tttscl_jax.discover(ward(rng), **LINEAR)
    theirs = {name: tmp_path / name for name in ("edges.csv", "training.jsonl", "rows.npz", "data.csv")}
    for path in theirs.values():
        path.write_text("mine")
    with pytest.raises(InputError, match=r"edges\.csv is not from tttscl"):
        result.save(tmp_path)
    with pytest.raises(InputError, match=r"training\.jsonl is not from tttscl"):
        tttscl_jax.discover(ward(rng), checkpoint_dir=tmp_path, **LINEAR)
    assert main(["simulate", f"--out={tmp_path}"]) == 2
    assert set(tmp_path.iterdir()) == set(theirs.values())

    theirs.pop("edges.csv").unlink()
    result.save(tmp_path)
    (tmp_path / "run.json").chmod(0o600)
    Result.load(tmp_path).save(tmp_path)
    with pytest.raises(InputError, match=r"rows\.npz is not from tttscl"):
        result.save(tmp_path, rows=True)
    assert {path.read_text() for path in theirs.values()} == {"mine"}
    assert stat.S_IMODE((tmp_path / "run.json").stat().st_mode) == 0o600


def test_a_simulation_replaces_only_its_own_data(tmp_path):
    assert [main(["simulate", f"--out={tmp_path}", f"--seed={seed}"]) for seed in (0, 1)] == [0, 0]
    (tmp_path / "data.csv").write_text("mine")
    assert main(["simulate", f"--out={tmp_path}"]) == 2 and (tmp_path / "data.csv").read_text() == "mine"
