"""The HTML report and the figure, from arrays and names. None of it is public."""

from tttscl_jax.report._diagram import Diagram, Link
from tttscl_jax.report._figure import figure
from tttscl_jax.report._marginals import marginals
from tttscl_jax.report._page import page
from tttscl_jax.report._picture import FAINTEST_DRAWN, Drawing
from tttscl_jax.report._svg import svg

__all__ = ["Diagram", "Drawing", "Link", "figure", "marginals", "page", "svg"]
