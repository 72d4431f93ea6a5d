"""What a result keeps to answer further questions, and its two files. Their arrays' names are their schema."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tttscl_jax.effects import Sample
from tttscl_jax.graphs import Constraints, Draws, ForbiddenPaths, Limits, as_rows
from tttscl_jax.io import array_file
from tttscl_jax.posterior import Posterior, independent_edges, tilted_to
from tttscl_jax.result._labelled import Copies, copies_of
from tttscl_jax.runtime import host_key, host_rng, subkey
from tttscl_jax.scoring import MOST_ROWS, Influence, sample_rows
from tttscl_jax.tables import Data, Given


class StoredDraws(NamedTuple):
    draws: Draws | None  # a sample of the posterior. Before format 5 it was the search's, and before 3 there was none
    limits: Limits
    tiers: np.ndarray  # [d]: each variable's, or -1
    influence: Influence | None  # of the DAG's edges

    @classmethod
    def lacking(cls, nodes: int, run: dict[str, Any]) -> "StoredDraws":
        """For a result of format 1 or 2, which kept only the DAG and the probabilities."""
        d = len(run["columns"])
        allowed, required = Constraints.none(nodes)
        allowed[:, d:] = False
        paths = ForbiddenPaths((), _variables(d, copies_of(run)))
        limits = Limits(Constraints(allowed, required), run["settings"]["max_parents"], paths)
        return cls(None, limits, np.full(d, -1), None)

    def migrated(self, run: dict[str, Any], probabilities: np.ndarray, hidden: np.ndarray | None) -> Draws:
        """A sample of the posterior, from a result of any format. Its probabilities cover the first columns."""
        if self.draws is not None and run["format_version"] >= 5:
            return self.draws
        rng = host_rng(subkey(host_key(run["seed"]), "graphs"))
        if self.draws is None:
            posterior = independent_edges(rng, probabilities, self.limits, len(self.tiers))
            if hidden is not None:
                pairs = np.stack([np.triu(rng.random(hidden.shape) < hidden, 1) for _ in posterior.weights])
                posterior = posterior._replace(pairs=as_rows(pairs | pairs.mT))
            return posterior.sample(rng)
        posterior = Posterior.of_draws(self.draws)
        p = posterior.edge_probabilities()
        p[: len(probabilities), : len(probabilities)] = probabilities
        return tilted_to(posterior, p, hidden).sample(rng)

    @property
    def is_imposed(self) -> np.ndarray:
        """The edges whose direction, if they exist, was not the data's to decide."""
        allowed, required = self.limits.constraints
        return required | ~allowed.T


def posterior_file(stored: StoredDraws) -> bytes:
    draws, limits, tiers, influence = stored
    assert draws is not None and influence is not None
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


def read_posterior(path: Path, run: dict[str, Any]) -> StoredDraws:
    with np.load(path) as arrays:
        edges, pairs = (arrays[name] for name in ("edges", "hidden_pairs"))
        edges, pairs = (np.unpackbits(bits, -1, bits.shape[1]).view(bool) for bits in (edges, pairs))
        variables = _variables(len(run["columns"]), copies_of(run))
        paths = ForbiddenPaths(tuple(map(tuple, arrays["forbidden_paths"].tolist())), variables)
        return StoredDraws(
            Draws(edges, pairs, arrays["hidden_factors"]),
            Limits(Constraints(arrays["allowed"], arrays["required"]), int(arrays["max_parents"]), paths),
            arrays["tiers"],
            Influence(arrays["signs"], arrays["strengths"]),
        )


def rows_file(sample: Sample) -> bytes:
    data = sample.data.rows(sample_rows(len(sample.data.x), MOST_ROWS))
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
