"""What a result keeps to answer further questions, and its two files. Their arrays' names are their schema."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tttscl_jax.graphs import POSTERIOR_DRAWS, Constraints, Draws, ForbiddenPaths, Limits, matched_edges, matched_hidden
from tttscl_jax.io._folders import array_file
from tttscl_jax.io._labelled import Copies, copies_of
from tttscl_jax.methods import Data, Given, Sample
from tttscl_jax.runtime import host_key, host_rng, subkey
from tttscl_jax.scoring import Influence


class Posterior(NamedTuple):
    draws: Draws  # as the search left them
    limits: Limits
    tiers: np.ndarray  # [d]: each variable's, or -1
    influence: Influence | None  # of the DAG's edges

    @classmethod
    def around(cls, dag: np.ndarray, run: dict[str, Any]) -> "Posterior":
        """For a result of format 1 or 2, which kept only the DAG and the probabilities."""
        d = len(run["columns"])
        allowed, required = Constraints.none(len(dag))
        allowed[:, d:] = False
        paths = ForbiddenPaths((), _variables(d, copies_of(run)))
        limits = Limits(Constraints(allowed, required), run["settings"]["max_parents"], paths)
        return cls(Draws.of(np.tile(dag, (POSTERIOR_DRAWS, 1, 1)), d), limits, np.full(d, -1), None)

    def matched(self, seed: int, probabilities: np.ndarray, hidden: np.ndarray | None) -> Draws:
        """Draws that agree with the result's own probabilities, which cover the first columns."""
        rng = host_rng(subkey(host_key(seed), "graphs"))
        p = self.draws.edges.mean(0)
        p[: len(probabilities), : len(probabilities)] = probabilities
        draws = self.draws._replace(edges=matched_edges(rng, self.draws.edges, p, self.limits))
        return draws if hidden is None else matched_hidden(rng, draws, hidden)

    @property
    def is_imposed(self) -> np.ndarray:
        """The edges whose direction, if they exist, was not the data's to decide."""
        allowed, required = self.limits.constraints
        return required | ~allowed.T


def posterior_file(posterior: Posterior) -> bytes:
    draws, limits, tiers, influence = posterior
    assert influence is not None
    return array_file(
        np.savez_compressed,
        edges=np.packbits(draws.edges, -1),
        hidden_pairs=np.packbits(draws.pairs, -1),
        hidden_factors=draws.loaded,
        allowed=limits.constraints.allowed,
        required=limits.constraints.required,
        max_parents=limits.max_parents,
        forbidden_paths=np.array(limits.paths.pairs, int).reshape(-1, 2),
        tiers=tiers,
        signs=influence.signs,
        strengths=influence.strengths,
    )


def read_posterior(path: Path, run: dict[str, Any]) -> Posterior:
    with np.load(path) as arrays:
        edges, pairs = (arrays[name] for name in ("edges", "hidden_pairs"))
        edges, pairs = (np.unpackbits(bits, -1, bits.shape[1]).view(bool) for bits in (edges, pairs))
        variables = _variables(len(run["columns"]), copies_of(run))
        paths = ForbiddenPaths(tuple(map(tuple, arrays["forbidden_paths"].tolist())), variables)
        return Posterior(
            Draws(edges, pairs, arrays["hidden_factors"]),
            Limits(Constraints(arrays["allowed"], arrays["required"]), int(arrays["max_parents"]), paths),
            arrays["tiers"],
            Influence(arrays["signs"], arrays["strengths"]),
        )


def rows_file(sample: Sample) -> bytes:
    data = sample.data
    return array_file(
        np.savez_compressed,
        x=data.x,
        is_set=np.zeros(data.x.shape, bool) if data.intervened is None else data.intervened,
        units=data.units,
        levels=data.levels,
        kinds=data.kinds,
        inflation=sample.inflation,
        traits=np.array(sample.traits, int),
        between_subjects=sample.between_subjects,
    )


def read_rows(path: Path, run: dict[str, Any]) -> Sample:
    added = [column for column in run["added_columns"] if column["role"] != "hidden"]
    with np.load(path) as arrays:
        data = Data(
            x=arrays["x"],
            names=run["columns"] + [column["name"] for column in added],
            units=arrays["units"],
            levels=tuple(arrays["levels"].tolist()),
            kinds=tuple(arrays["kinds"].tolist()),
            intervened=arrays["is_set"] if arrays["is_set"].any() else None,
            contexts=tuple(map(run["columns"].index, run["contexts"])),
            given=tuple(Given(*(c[key] for key in ("name", "role", "source", "lag", "period"))) for c in added),
        )
        traits = tuple(arrays["traits"].tolist()) if "traits" in arrays else ()  # format 4 added these
        return Sample(data, float(arrays["inflation"]), traits, float(arrays.get("between_subjects", 1)))


def _variables(d: int, copies: Copies) -> np.ndarray:
    return np.array([*range(d), *(j for j, _ in copies)])
