"""Checks of what the method assumes about a table, in NumPy. The names here are for the package's own layers."""

from tttscl_jax.checks._dag import check_dag
from tttscl_jax.checks._dependence import Dependence, check_rows, dependence_of, innovations, unexplained
from tttscl_jax.checks._exact import check_exact, exact_relations, noiseless_series
from tttscl_jax.checks._far import FarCell, check_far, far_cells
from tttscl_jax.checks._fit import Misfit, check_fit, misfit_of, synthetic_rows_needed
from tttscl_jax.checks._repeats import copies_of_rows, pasted_message, pasted_rows, row_hashes, with_pasted_rows
from tttscl_jax.checks._splines import Spline, knots_for, spline_of
from tttscl_jax.checks._verdict import Verdict, listed, normal_scores, verdict
