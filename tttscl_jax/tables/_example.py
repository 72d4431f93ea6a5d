"""The built-in example: an invented season on 500 wheat fields."""

import numpy as np
import pandas as pd

_PARENTS = {
    "soil_moisture": ("rainfall", "temperature"),
    "pests": ("temperature", "pesticide"),
    "leaf_area": ("soil_moisture", "fertiliser"),
    "harvest": ("leaf_area", "pests"),
}


def example() -> tuple[pd.DataFrame, np.ndarray]:
    """The table and its true adjacency matrix."""
    rng, n = np.random.default_rng(0), 500
    t = pd.DataFrame(
        {
            "rainfall": rng.uniform(200, 800, n),
            "temperature": rng.normal(18, 3, n),
            "fertiliser": rng.uniform(40, 200, n),
            "pesticide": rng.uniform(0, 3, n),
        }
    )
    t["soil_moisture"] = 45 * np.tanh(t.rainfall / 600) - 1.2 * (t.temperature - 18) + rng.normal(0, 2.5, n)
    t["pests"] = np.exp(3 + 0.15 * (t.temperature - 18) - 0.5 * t.pesticide + rng.normal(0, 0.3, n))
    t["leaf_area"] = 0.08 * t.soil_moisture + 3 * t.fertiliser / (80 + t.fertiliser) + rng.normal(0, 0.25, n)
    t["harvest"] = 2 * t.leaf_area - 0.9 * np.log1p(t.pests) + rng.uniform(-0.8, 0.8, n)
    t.attrs["is_example"] = True
    return t, np.array([[cause in _PARENTS.get(effect, ()) for effect in t] for cause in t])
