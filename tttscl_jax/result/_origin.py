"""How a saved result, which holds no rows, finds them again."""

import json
import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tttscl_jax.effects import Sample, sample_of
from tttscl_jax.io import TABLE_FILE, TARGETS_FILE, array_file, read_table
from tttscl_jax.runtime import InputError, local_path
from tttscl_jax.tables import Experiments, Table, as_table, data_of, example, softened

_REMEDY = "Give the table that the result came from in --data or, in Python, as Result.load(folder, data=table)."


class Origin(NamedTuple):
    """The fields are the keys of `table.json`."""

    file: str | None  # None if the table came from memory. It is saved as a path from the result's folder
    is_example: bool  # the built-in table, which is made again
    layout: dict[str, Any]
    choices: dict[str, Any]
    digest: str
    inflation: float  # how far the rows' dependence overstates the evidence
    experiments: Experiments | None

    def files(self, folder: Path, *, has_rows: bool) -> dict[str, str | bytes]:
        record = self._asdict() | {"file": self.file and _relative(self.file, folder), "has_rows": has_rows}
        record["experiments"] = self.experiments is not None
        files: dict[str, str | bytes] = {TABLE_FILE: json.dumps(record, indent=2, default=int) + "\n"}
        if self.experiments is not None:
            arrays = {name: array for name, array in self.experiments._asdict().items() if array is not None}
            files[TARGETS_FILE] = array_file(np.savez_compressed, **arrays)
        return files

    @classmethod
    def read(cls, folder: Path) -> "Origin":
        record = json.loads((folder / TABLE_FILE).read_text(encoding="utf-8"))
        experiments = None
        if record["experiments"]:
            with np.load(folder / TARGETS_FILE) as arrays:
                experiments = Experiments(arrays.get("cells"), arrays["regimes"])
        file = record["file"] and os.path.normpath(folder.resolve() / record["file"])
        return cls(*(record[name] for name in cls._fields))._replace(file=file, experiments=experiments)

    def sample(self, run: dict[str, Any], given: Any = None) -> Sample:
        """From the `given` table or file, or else the file that the run read."""
        lags = run["settings"]["lags"]
        has_regimes = any(column["role"] == "regime" for column in run["added_columns"])
        data = data_of(self._table(given, lags > 0), self.experiments, lags, has_regimes=has_regimes)
        return sample_of(softened(data, np.isin(run["columns"], run["soft_targets"])), self.inflation)

    def _table(self, given: Any, is_series: bool) -> Table:
        if given is None and self.is_example:
            given, _ = example()
        if given is None and self.file is None:
            raise InputError(f"An effect needs the table's rows, and this result came from no file. {_REMEDY}")
        if given is None and not os.path.isfile(str(self.file)):
            raise InputError(f"An effect needs the table's rows, and {self.file} has moved or is gone. {_REMEDY}")
        given = self.file if given is None else given
        is_file = isinstance(given, str | os.PathLike)
        name = str(local_path(given)) if is_file else "The table"
        try:
            table = as_table(
                read_table(given, **self.layout) if is_file else given, is_series=is_series, **self.choices
            )
        except InputError as error:
            raise InputError(f"{name} has changed, or is another table: {error} {_REMEDY}") from error
        if table.digest != self.digest:
            raise InputError(f"{name} has changed since this result was found, or is another table. {_REMEDY}")
        return table


def _relative(file: str, folder: Path) -> str:
    """So that the two can move together."""
    try:
        return Path(os.path.relpath(Path(file).resolve(), folder.resolve())).as_posix()
    except ValueError:  # on Windows, they may be on different drives
        return file
