"""Each study maps a cell to figures. A figure with a standard error is a pair."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

import tttscl_jax
from benchmarks.adag import baselines
from benchmarks.adag.cells import Cell
from tttscl_jax.pretraining import adag
from tttscl_jax.runtime import Job, best_time, make_mesh

_PEER_DOMAINS = 30


def accuracy(cell: Cell) -> dict[str, Any]:
    (x, truth), (model, seconds) = cell.test_set(), cell.trained
    weights = model.predict(x).weights
    untrained = tttscl_jax.pretrain(x[:2], train_steps=0).predict(x).weights
    learned = baselines.least_variance_orders(cell.training_set(min(cell.domains, 3000)), pooled=True)[0]
    return {
        "ADAG": shd(weights, truth),
        "before training": shd(untrained, truth),
        "untrained regression": _untrained(x, truth),
        "learned order": shd(baselines.regress(x, learned), truth),
        "told the order": shd(baselines.regress(x, np.argsort(cell.shuffle)), truth),
        "relative error": _mean((_norm(weights - truth) / np.maximum(_norm(truth), 1e-9))[_norm(truth) > 0]),
        "training seconds": round(seconds),
    }


def peers(cell: Cell) -> dict[str, Any]:
    x, truth = (part[:_PEER_DOMAINS] for part in cell.test_set())
    answers = {"ADAG": cell.trained[0].predict(x).weights, "NOTEARS": baselines.each_by_notears(x)}
    return {name: shd(weights, truth) for name, weights in (answers | {"DAGMA": baselines.each_by_dagma(x)}).items()}


def speed(cell: Cell) -> dict[str, Any]:
    """The forward pass, from tables in memory to weights; and `predict`, which adds checks and the edge list."""
    x, model, mesh = cell.test_set()[0], cell.trained[0], make_mesh()
    domains = adag.Domains(x, np.full(len(x), x.shape[1]))
    forward = best_time(lambda: adag.predict(Job(mesh), model._trained, domains), 10)[0] / len(x)
    whole = best_time(lambda: model.predict(x).weights, 10)[0] / len(x)
    notears = best_time(lambda: baselines.each_by_notears(x[:5]))[0] / 5
    times = {"forward pass, ms": forward, "predict, ms": whole, "NOTEARS, ms": notears}
    return {name: round(1e3 * t, 4) for name, t in times.items()} | {"ratio": round(notears / forward)}


def thresholds(cell: Cell) -> dict[str, Any]:
    x, truth = cell.test_set()
    return {str(cut): shd(cell.trained[0].predict(x).weights, truth, cut) for cut in (0.1, 0.2, 0.3, 0.4, 0.5)}


def shifted(cell: Cell, is_reversed: bool = False, **changes: Any) -> dict[str, Any]:
    x, truth = cell.test_set(**changes)
    if is_reversed:
        mirror = np.argsort(cell.shuffle)[::-1][cell.shuffle]
        x, truth = x[..., mirror], truth[:, mirror][..., mirror]
    prediction = cell.trained[0].predict(x)
    flagged = f"{len(prediction.unusual_domains) / len(x):.0%}"
    return {"ADAG": shd(prediction.weights, truth), "untrained regression": _untrained(x, truth), "flagged": flagged}


def plot_spectra(cells: list[Cell]) -> Figure:
    """The singular values of the domains' stacked weights. One shared graph has as many as it has edges."""
    figure = Figure((4 * len(cells), 3.2), layout="constrained")
    for axes, cell in zip(figure.subplots(1, len(cells), squeeze=False)[0], cells, strict=True):
        x, truth = cell.test_set()
        plain = baselines.regress(x, baselines.least_variance_orders(x))
        for label, w in {
            "true": truth,
            "ADAG": cell.trained[0].predict(x).weights,
            "untrained regression": plain,
        }.items():
            values = np.linalg.svd(np.reshape(w, (len(x), -1)) / len(x) ** 0.5, compute_uv=False)
            axes.semilogy(np.maximum(values[: 4 * cell.family.variables], 1e-5), ".-", label=label)
        axes.set(title=f"d = {cell.family.variables}", xlabel="rank", ylabel="singular value")
    axes.legend()
    return figure


def shd(weights: Any, truth: np.ndarray, cut: float = 0.3) -> list[float]:
    wrong = (np.abs(weights) > cut) != (truth != 0)
    return _mean(np.triu(wrong | wrong.mT, 1).sum((1, 2)))


def _untrained(x: np.ndarray, truth: np.ndarray) -> list[float]:
    return shd(baselines.regress(x, baselines.least_variance_orders(x)), truth)


def _norm(weights: np.ndarray) -> np.ndarray:
    return np.linalg.norm(weights, axis=(1, 2))


def _mean(values: np.ndarray) -> list[float]:
    return [float(values.mean()), float(values.std(ddof=1) / len(values) ** 0.5)]
