"""The labelled result, its questions, its stored formats and its hand-overs. None of it is public."""

from tttscl_jax.result._effect import Effect
from tttscl_jax.result._labelled import copies_of, labelled_dag, window_matrix
from tttscl_jax.result._model import Fitted, decimals
from tttscl_jax.result._origin import Origin
from tttscl_jax.result._prediction import PREDICTION_FILES, Prediction, edge_table
from tttscl_jax.result._result import Result, adjacency_of
from tttscl_jax.result._saved_result import RESULT_FORMAT
from tttscl_jax.result._stored_draws import StoredDraws
