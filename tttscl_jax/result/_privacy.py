"""What a result holds of single rows, taken out before it is saved."""

import copy
import re
from typing import Any

import numpy as np

from tttscl_jax.learner import TrainingSet

# Up to format 3, these warnings quoted a cell or a row's label.
_QUOTING = re.compile(r"\bat row |^Row |\bbefore row |was read as ['\"]|a limit such as ['\"]|lie far outside")


def without_cells(
    run: dict[str, Any], marginals: list[dict[str, Any]], lone_labels: dict[str, list[int]]
) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """`lone_labels` gives the positions of the words that only one row has. Each is replaced by its number."""
    run, marginals = copy.deepcopy((run, marginals))
    if check := run.get("checks", {}).get("outliers"):
        check["cells"] = []
    if run["format_version"] < 4:
        run["warnings"] = [warning for warning in run["warnings"] if not _QUOTING.search(warning)]
        if check and check["message"]:
            check["message"] = f"{check['count']:,} value(s) lie far outside their column."
    for name, positions in lone_labels.items():
        for k in positions:
            run["categories"][name][k] = marginals[run["columns"].index(name)]["ticks"][k] = f"(rare label {k + 1})"
    return run, marginals


def synthetic_only(training_set: TrainingSet, is_copied: np.ndarray) -> TrainingSet:
    """A synthetic row repeats a real row's contexts, past and interventions. Those cells become NaN."""
    return training_set._replace(tables=np.where(training_set.is_set | is_copied, np.nan, training_set.tables))
