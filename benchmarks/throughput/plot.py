"""Each stage's time, and peak memory, against each axis of size."""

from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.throughput.runs import AXES


def plot_scaling(results: dict[str, dict], path: Path) -> None:
    figure = Figure((13, 7.5), layout="constrained")
    grid = figure.subplots(3, len(AXES), sharex="col", sharey="row")
    for column, axis in zip(grid.T, AXES, strict=True):
        runs = sorted(
            (run for name, run in results.items() if name.startswith((axis, "base"))), key=lambda run: run[axis]
        )
        sizes = [run[axis] for run in runs]
        for axes, part in zip(column, ("run", "compile"), strict=False):
            for stage in runs[0]["stages"] if runs else ():
                axes.loglog(sizes, [max(run["stages"][stage][part], 0.01) for run in runs], "o-", label=stage)
        column[2].plot(sizes, [run["peak_device_gb"] or run["peak_host_gb"] for run in runs], "ko-")
        column[2].set_xticks(sizes, map(str, sizes))
        column[2].set_xticks([], minor=True)
        column[2].set_xlabel(axis)
    for axes, label in zip(grid[:, 0], ("seconds running", "seconds compiling", "peak memory, GB"), strict=True):
        axes.set_ylabel(label)
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside right upper")
    figure.savefig(path, dpi=80)
