"""From a table to the rows that the method reads."""

import numpy as np

from tttscl_jax.tables._data import Data
from tttscl_jax.tables._interventions import Experiments
from tttscl_jax.tables._regimes import with_regimes
from tttscl_jax.tables._tables import Table
from tttscl_jax.tables._window import unrolled


def data_of(table: Table, experiments: Experiments | None, lags: int, *, has_regimes: bool) -> Data:
    """With a series' past and the experiments' regime as further columns, and without empty rows."""
    data = Data(
        table.x,
        table.lookup.present,
        table.units,
        table.levels,
        tuple(table.kinds),
        intervened=None if experiments is None else experiments.cells,
        contexts=table.contexts,
        is_counted="weights" in table.reading["choices"],
    )
    rows = np.arange(len(table.x))
    if table.timeline is not None:
        data, rows = unrolled(data, table.timeline, lags)
    if experiments is not None and has_regimes:
        data = with_regimes(data, experiments.regimes[rows])
    return data.rows(~np.isnan(table.x).all(1)[rows])
