"""python -m benchmarks.coverage --data=DIR,DIR: how well a classifier tells real tables from the simulated worlds.

It needs no true graph. The tables are laid out as FAMILY/SET/data.csv, and each family is judged by a classifier that
never saw it. An AUROC of 50 would mean that the worlds cover them.
"""

from collections.abc import Iterator
from pathlib import Path

import jax
import numpy as np
from absl import app, flags
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold, cross_val_predict

from benchmarks.common import markdown
from tttscl_jax.models import SURVEY_ROWS, survey
from tttscl_jax.runtime import pad_to
from tttscl_jax.simulation import simulate_world
from tttscl_jax.tables import as_table

DATA = flags.DEFINE_list("data", None, "Folders of real tables.", required=True)
_COLUMNS = 10
_CROPS = 24  # of each family, each beside a world of the same shape
_survey = jax.jit(survey)


def _crops(rng: np.random.Generator) -> Iterator[tuple[str, np.ndarray]]:
    for family in sorted(family for folder in DATA.value for family in Path(folder).iterdir()):
        tables = [as_table(path).x for path in sorted(family.glob("*/data.csv"))]
        for k in range(_CROPS):
            x = tables[k % len(tables)]
            yield family.name, x[rng.permutation(len(x))[:SURVEY_ROWS]][:, rng.permutation(x.shape[1])[:_COLUMNS]]


def _variables(x: np.ndarray) -> np.ndarray:
    """A row for each: its own statistics, and the mean and the largest of its pairs'."""
    d = x.shape[1]
    statistics = np.asarray(_survey(pad_to(x.astype(np.float32), SURVEY_ROWS, _COLUMNS, fill=np.nan)).pairs)[:d, :d]
    pairs = statistics[~np.eye(d, dtype=bool)].reshape(d, d - 1, -1)
    return np.c_[np.diagonal(statistics).T, pairs.mean(1), pairs.max(1)]


def _auroc(crops: list[tuple[str, np.ndarray]], is_basic: bool) -> float:
    features, is_real, families = [], [], []
    for k, (family, real) in enumerate(crops):
        world = simulate_world(jax.random.key(k), _COLUMNS, SURVEY_ROWS, is_basic=is_basic)
        features += [_variables(real), _variables(np.asarray(world.x)[: len(real), : real.shape[1]])]
        is_real += [True] * real.shape[1] + [False] * real.shape[1]
        families += [family] * 2 * real.shape[1]
    classifier = HistGradientBoostingClassifier(max_iter=60, early_stopping=False, random_state=0)
    scores = cross_val_predict(
        classifier, np.concatenate(features), is_real, groups=families, cv=GroupKFold(5), method="decision_function"
    )
    return 100 * roc_auc_score(is_real, scores)


def main(_: list[str]) -> None:
    crops = list(_crops(np.random.default_rng(0)))
    rows = [[name, f"{_auroc(crops, name == 'Basic'):.1f}"] for name in ("Basic", "All")]
    print(f"{len(crops) // _CROPS} families.", markdown([["Worlds", "AUROC, for one variable"], *rows]), sep="\n")


if __name__ == "__main__":
    app.run(main)
