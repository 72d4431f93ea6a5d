"""From the user's table to arrays: columns, kinds, time, interventions and knowledge. None of it is public."""

from tttscl_jax.tables._arrays import data_of
from tttscl_jax.tables._choices import COLUMN_CHOICES
from tttscl_jax.tables._data import Data, Given
from tttscl_jax.tables._domains import Tables, as_tables, column_order
from tttscl_jax.tables._example import example
from tttscl_jax.tables._given_graphs import GivenDag, dag_of, edge_prior_of, seed_graph_of
from tttscl_jax.tables._interventions import Experiments, experiments_of
from tttscl_jax.tables._knowledge import Knowledge
from tttscl_jax.tables._regimes import conditions_of, softened
from tttscl_jax.tables._subjects import pooled, traits_of
from tttscl_jax.tables._tables import Table, as_table
from tttscl_jax.tables._window import Timeline, at_any_lag, by_lag, lag_name, same_step_share, unrolled
