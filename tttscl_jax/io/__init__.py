"""Tables, graph files and the labelled result."""

from tttscl_jax.io import _prediction, _saved_result
from tttscl_jax.io._choices import COLUMN_CHOICES
from tttscl_jax.io._delimited import Layout
from tttscl_jax.io._domains import Tables, as_tables, column_order
from tttscl_jax.io._effect import Effect
from tttscl_jax.io._example import example
from tttscl_jax.io._files import read_table
from tttscl_jax.io._folders import array_file, check_writable, require_kind, write_files
from tttscl_jax.io._given_graphs import edge_prior_of, seed_graph_of
from tttscl_jax.io._graph_files import edges_csv, read_edges, read_matrix
from tttscl_jax.io._interventions import Experiments, experiments_of
from tttscl_jax.io._knowledge import Knowledge
from tttscl_jax.io._labelled import copies_of, labelled_dag, window_matrix
from tttscl_jax.io._model import Fitted, decimals
from tttscl_jax.io._origin import Origin, data_of
from tttscl_jax.io._ownership import BENCHMARK_FILE, CURVE_FILE, result_files, with_record
from tttscl_jax.io._posterior import Posterior
from tttscl_jax.io._prediction import Prediction, edge_table
from tttscl_jax.io._result import Result, adjacency_of
from tttscl_jax.io._tables import Table, as_table
from tttscl_jax.io._trained import read_trained, write_trained

PREDICTION_FILES = _prediction.FILES
RESULT_FORMAT = _saved_result.FORMAT_VERSION

__all__ = [
    "BENCHMARK_FILE",
    "COLUMN_CHOICES",
    "CURVE_FILE",
    "PREDICTION_FILES",
    "RESULT_FORMAT",
    "Effect",
    "Experiments",
    "Fitted",
    "Knowledge",
    "Layout",
    "Origin",
    "Posterior",
    "Prediction",
    "Result",
    "Table",
    "Tables",
    "adjacency_of",
    "array_file",
    "as_table",
    "as_tables",
    "check_writable",
    "column_order",
    "copies_of",
    "data_of",
    "decimals",
    "edge_prior_of",
    "edge_table",
    "edges_csv",
    "example",
    "experiments_of",
    "labelled_dag",
    "read_edges",
    "read_matrix",
    "read_table",
    "read_trained",
    "require_kind",
    "result_files",
    "seed_graph_of",
    "with_record",
    "write_files",
    "write_trained",
]
