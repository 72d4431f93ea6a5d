"""Rows that were entered twice, as distinct from rows that agree by chance or because the system was at rest."""

import numpy as np
from jaxtyping import Bool, Float

from tttscl_jax.checks._verdict import Verdict

_LEAST_ROWS = 10
_USUAL = 0.95  # a row counts for no more copies than this quantile of the rows have: a few common rows are states


def row_hashes(x: Float[np.ndarray, "n d"]) -> np.ndarray:
    """A sum over the row's cells, so that one cell can be taken out again."""
    hashes = np.zeros(len(x), np.uint64)
    for j in range(x.shape[1]):
        hashes += _cell_hashes(x, j)
    return hashes


def _cell_hashes(x: np.ndarray, j: int) -> np.ndarray:
    """SplitMix64's finaliser (Steele, Lea and Flood, 2014), of the column's number and the value's bits."""
    bits = np.nan_to_num(x[:, j].astype(np.float32) + 0, nan=np.inf).view(np.uint32)
    z = bits.astype(np.uint64) + np.uint64(j + 1 << 32)
    z = (z ^ z >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ z >> 27) * np.uint64(0x94D049BB133111EB)
    return z ^ z >> 31


def pasted_rows(x: Float[np.ndarray, "n d"]) -> Bool[np.ndarray, " n"]:
    """The later copies, if the whole table is there several times over. Leaving them out changes no row's share."""
    hashes = row_hashes(x)
    _, first, group, copies = np.unique(hashes, return_index=True, return_inverse=True, return_counts=True)
    times = int(np.gcd.reduce(copies))
    if times == 1 or len(first) < _LEAST_ROWS:
        return np.zeros(len(x), bool)
    is_near = _has_near_neighbour(x[first])
    if is_near.mean() < 1 / 3:
        rank = np.argsort(np.argsort(group, kind="stable")) - (copies.cumsum() - copies)[group]
        return rank >= copies[group] // times
    # Rows of a few coarse values repeat anyway. They were pasted only if their very order repeats.
    is_designed = copies.min() == copies.max() and is_near.all()  # a full grid, with replicates
    lengths = [len(x) // k for k in range(times, 1, -1) if times % k == 0 and not is_designed]
    return np.arange(len(x)) >= next((n for n in lengths if (hashes[n:] == hashes[:-n]).all()), len(x))


def copies_of_rows(x: Float[np.ndarray, "n d"]) -> tuple[int, float]:
    """How many rows copy another beyond chance, and what a row is then worth (Kish, 1965)."""
    _, first, copies = np.unique(row_hashes(x), return_index=True, return_counts=True)
    counted = np.minimum(copies, np.quantile(copies, _USUAL, method="lower"))
    if counted.max() == 1 or len(first) < _LEAST_ROWS:
        return 0, 1.0
    is_near = _has_near_neighbour(x[first])
    if ((copies > 1) & ~is_near).sum() < max(2 * is_near.sum(), _LEAST_ROWS):
        return 0, 1.0
    return int((counted - 1).sum()), float(counted.sum() / (counted.astype(float) ** 2).sum())


def with_pasted_rows(check: Verdict, count: int) -> Verdict:
    """The check of the rows that remain, with a word on those that were left out."""
    if not count:
        return check
    message = f"{pasted_message(count)} {check['message']}".strip()
    return check | {"passed": False, "message": message, "repeated_rows": check["repeated_rows"] + count}


def pasted_message(count: int) -> str:
    return (
        f"The whole table is there more than once, as after a doubled export, so {count:,} repeated rows were left "
        "out. To keep them, pass --keep_rows."
    )


def _has_near_neighbour(distinct: Float[np.ndarray, "m d"]) -> Bool[np.ndarray, " m"]:
    """Where rows agree by chance, as on a questionnaire, still more of them agree in all but one cell."""
    hashes = row_hashes(distinct)
    is_near = np.zeros(len(distinct), bool)
    for j in range(distinct.shape[1]):
        _, which, counts = np.unique(hashes - _cell_hashes(distinct, j), return_inverse=True, return_counts=True)
        is_near |= counts[which] > 1
    return is_near
