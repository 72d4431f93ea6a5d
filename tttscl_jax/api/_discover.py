"""`discover`: from a table, and what is known about it, to a labelled result."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tttscl_jax.api._planning import plan_run, shared_parts
from tttscl_jax.api._run import Run, execute_all
from tttscl_jax.result import Result
from tttscl_jax.runtime import InputError, local_path
from tttscl_jax.scoring import Score


def discover(
    table: Any,
    seed: int = 0,
    *,
    preset: str = "default",
    columns: Sequence[Any] | None = None,
    drop: Sequence[Any] = (),
    categorical: Sequence[Any] = (),
    continuous: Sequence[Any] = (),
    ordinal: Sequence[Any] = (),
    counts: Sequence[Any] = (),
    censored: Sequence[Any] = (),
    missing: Any = (),
    not_missing: Any = (),
    keep_outliers: bool = False,
    keep_rows: bool = False,
    weights: Any = None,
    context: Sequence[Any] = (),
    time: Any = None,
    subject: Any = None,
    forbidden: Iterable[Sequence[Any]] = (),
    required: Iterable[Sequence[Any]] = (),
    forbidden_paths: Iterable[Sequence[Any]] = (),
    tiers: Sequence[Sequence[Any]] = (),
    knowledge: str | os.PathLike | None = None,
    interventions: Any = None,
    edge_prior: Any = None,
    dag: Any = None,
    score: Score | None = None,
    module: Any = None,
    keep_training_set: bool = False,
    checkpoint_dir: str | os.PathLike | None = None,
    progress: bool = False,
    **settings: Any,
) -> Result:
    """Finds the causal graph behind a table, by TTT-SCL.

    Args:
      table: a DataFrame, a `[rows, variables]` array or a file's path. Cells may be missing.
      seed: of every random choice.
      preset: "default" for a laptop, "large" for a GPU, or "paper" for the method as published.
      columns: the only columns to use.
      drop: columns to leave out.
      categorical: columns to read as categories, whatever they look like.
      continuous: columns to read as numbers, whatever they look like.
      ordinal: columns to read as ordered scales.
      counts: columns to read as counts.
      censored: columns to read as numbers that pile up on a value, such as zero or a detection limit.
      missing: codes that stand for a missing value: a list for all the columns, or a mapping from columns to theirs.
      not_missing: words such as NA that are labels, and no gaps, in the same forms.
      keep_outliers: whether a far-off code such as -999 counts as a value. Every other far value always does.
      keep_rows: whether to keep the rows that seem to be totals, notes, or a second copy of the whole table.
      weights: the column that says how many cases each row stands for.
      context: columns that nothing causes and that may shift any mechanism, such as a site, a batch or a condition.
      time: with `lags`, the column of dates or numbers that puts the rows in order.
      subject: with `lags`, the column that says whose series each row belongs to.
      forbidden: `(cause, effect)` pairs that cannot be edges.
      required: `(cause, effect)` pairs that must be edges.
      forbidden_paths: `(cause, effect)` pairs with no path from one to the other, however long.
      tiers: groups of names, earliest first. No edge runs to an earlier tier.
      knowledge: the path of a Tetrad knowledge file, which adds to the last four.
      interventions: for each row, the name or names of the variables that were set, or None.
        Or a DataFrame or a file that has them in the column `target`. A Series or a DataFrame is matched to the
        table by its index.
      edge_prior: each edge's probability before the data: a matrix with a row per cause, its file, or a mapping from
        `(cause, effect)`. A half is no view, 0 forbids the edge and 1 requires it.
      dag: your own graph, to test against the data and to answer effects under, with no search: a list of
        `(cause, effect)` pairs, a `networkx.DiGraph`, or a file or text of edges, DOT, dagitty's or Tetrad's.
      score: a `scoring.Score` for the search and for synthesis, in place of ours.
      module: a Flax module to train, in place of our AVICI. It is called as `module(inputs, key)`.
      keep_training_set: whether the result holds the K graphs and a synthetic data set from each.
      checkpoint_dir: where to save progress. The same call then resumes from it.
      progress: whether to show a progress bar per stage.
      **settings: changes to the preset, named as the command's flags are, such as `network=False`.
        `seed_graph` may also be a graph: a `networkx.DiGraph`, a matrix, a list of pairs or a file of edges.
        `pretrained` may also be a model from `pretrain(model="broad")`, or None to start from scratch.

    Raises:
      InputError: if the table, the knowledge or a setting cannot be used.
    """
    return plan_run(
        table,
        seed=seed,
        preset=preset,
        columns=columns,
        drop=drop,
        categorical=categorical,
        continuous=continuous,
        ordinal=ordinal,
        counts=counts,
        censored=censored,
        missing=missing,
        not_missing=not_missing,
        keep_outliers=keep_outliers,
        keep_rows=keep_rows,
        weights=weights,
        context=context,
        time=time,
        subject=subject,
        forbidden=forbidden,
        required=required,
        forbidden_paths=forbidden_paths,
        tiers=tiers,
        knowledge=knowledge,
        interventions=interventions,
        edge_prior=edge_prior,
        dag=dag,
        keep_training_set=keep_training_set,
        checkpoint_dir=checkpoint_dir,
        progress=progress,
        **shared_parts(score, module),
        **settings,
    ).execute()


def discover_many(tables: Any, seeds: Iterable[int] = (0,), **keywords: Any) -> dict[tuple[Any, int], Result]:
    """`discover` for each table with each seed. Every input is checked first, and the runs share their device calls.

    Args:
      tables: a list of tables, or a mapping from names to tables.
      seeds: of the runs on each table.
      **keywords: those of `discover`, for every run. Each run takes its own subfolder of `checkpoint_dir`.

    Returns:
      The results, under `(the table's name or position, seed)`.
    """
    runs = plan_runs(tables, seeds, **keywords)
    return dict(zip(runs, execute_all(list(runs.values()), lambda _, result: result), strict=True))


def plan_runs(tables: Any, seeds: Iterable[int], **keywords: Any) -> dict[tuple[Any, int], Run]:
    if not isinstance(tables, Mapping | list | tuple):
        raise InputError("tables must be a list of tables, or a mapping from names to them. For one, pass [table].")
    named = tables if isinstance(tables, Mapping) else dict(enumerate(tables))
    seeds = list(seeds)
    if not named or not seeds or len(set(seeds)) < len(seeds) or "seed" in keywords:
        raise InputError("Give at least one table, and one or more different seeds, in seeds rather than seed.")
    folder = keywords.pop("checkpoint_dir", None)
    keywords |= shared_parts(keywords.pop("score", None), keywords.pop("module", None))
    # An iterator would be used up by the first table.
    pairs = ("forbidden", "required", "forbidden_paths")
    keywords |= {name: list(keywords[name]) for name in pairs if name in keywords}

    runs = {}
    for position, (name, table) in enumerate(named.items()):
        first = plan_run(table, seed=seeds[0], **keywords)
        for seed in seeds:
            own_folder = None if folder is None else local_path(folder) / f"table_{position}_seed_{seed}"
            runs[name, seed] = first.again(seed, own_folder)
    return runs
