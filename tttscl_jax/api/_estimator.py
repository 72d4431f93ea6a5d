"""`discover` as a scikit-learn estimator."""

import inspect
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from tttscl_jax.api._discover import discover
from tttscl_jax.result import adjacency_of
from tttscl_jax.runtime import require_known
from tttscl_jax.settings import Settings


class TTTSCL(BaseEstimator):
    """Its parameters are the keywords of `discover`, whose values are checked by `fit`.

    Attributes:
      adjacency_matrix_: the DAG, with a one at `[i, j]` for the edge i -> j.
      edge_probabilities_: the same layout.
      variables_: the names along both axes. A column that was set aside is not among them.
      result_: the whole `Result`.
    """

    def __init__(self, seed: int = 0, *, preset: str = "default", **options: Any) -> None:
        self.seed, self.preset, self._options = seed, preset, options

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return super().get_params(deep) | self._options

    def set_params(self, **params: Any) -> Self:
        require_known(Settings, params.keys() - inspect.signature(discover).parameters.keys())
        super().set_params(**{name: params.pop(name) for name in ("seed", "preset") if name in params})
        self._options = self._options | params
        return self

    def fit(self, X: Any, y: None = None, *, interventions: Any = None) -> Self:
        self.result_ = discover(X, **{"interventions": interventions} | self.get_params())
        self.adjacency_matrix_ = adjacency_of(self.result_).astype(int)
        self.edge_probabilities_ = self.result_.edge_probabilities.to_numpy()
        self.variables_ = list(self.result_.edge_probabilities)
        if np.ndim(X) == 2:
            self.n_features_in_ = np.shape(X)[1]
        if isinstance(X, pd.DataFrame):
            self.feature_names_in_ = X.columns.to_numpy(object)
        return self
