"""Other libraries' estimates of an effect under the true graph: the mean, and a 90% interval."""

import warnings

import networkx as nx
import numpy as np
import pandas as pd
import scipy.stats
from sklearn.linear_model import LinearRegression, RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import SplineTransformer


def by_dowhy(table: pd.DataFrame, dag: nx.DiGraph, cause: int, effect: int, values: np.ndarray) -> list[float]:
    """Its default back-door set, and its linear regression."""
    from dowhy import CausalModel

    def name(node: int) -> str:
        return f"x{node}"

    with warnings.catch_warnings(action="ignore"):
        model = CausalModel(table.rename(columns=name), name(cause), name(effect), graph=nx.relabel_nodes(dag, name))
        estimand = model.identify_effect(proceed_when_unidentifiable=True)
        found = model.estimate_effect(estimand, "backdoor.linear_regression", effect_modifiers=[])
        return (np.ptp(values) * np.r_[found.value, np.ravel(found.get_confidence_intervals(0.9))]).tolist()


def by_double_ml(
    table: pd.DataFrame, dag: nx.DiGraph, cause: int, effect: int, values: np.ndarray, *, is_linear: bool
) -> list[float]:
    """The partially linear model, given the cause's parents. Unless it `is_linear`, it has splines and a quartic."""
    from doubleml import DoubleMLData, DoubleMLPLR

    def expanded(x: np.ndarray) -> np.ndarray:
        return x if is_linear else np.polynomial.hermite_e.hermevander(x[:, 0], 4)[:, 1:]

    parents = table[list(dag.predecessors(cause))].to_numpy()
    others = parents if parents.size else np.ones((len(table), 1))
    learner = LinearRegression() if is_linear else make_pipeline(SplineTransformer(6), RidgeCV())
    # Each term of the cause's curve is partialled out by the library, and the terms are then fitted together.
    terms = expanded(table[[cause]].to_numpy())
    np.random.seed(0)
    residuals = []
    for term in terms.T:
        model = DoubleMLPLR(DoubleMLData.from_arrays(others, table[effect].to_numpy(), term), learner, learner).fit()
        residuals.append(term - model.predictions["ml_m"].ravel())
    left = table[effect].to_numpy() - model.predictions["ml_l"].ravel()
    design = np.transpose(residuals)
    weights = np.diff(expanded(values[:, None]), axis=0)[0] @ np.linalg.pinv(design)
    error = np.linalg.norm(weights * (left - design @ np.linalg.lstsq(design, left)[0]))
    return (weights @ left + scipy.stats.norm.ppf(0.95) * error * np.array([0, -1, 1])).tolist()
