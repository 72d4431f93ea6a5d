"""Background knowledge, from Tetrad's file or from Python, as masks over the edges."""

import dataclasses
import fnmatch
import itertools
import re
import shlex
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np

from tttscl_jax.checks import listed
from tttscl_jax.graphs import Constraints, reached
from tttscl_jax.io import Names, read_text, tetrad_name
from tttscl_jax.runtime import InputError

_SECTIONS = ("addtemporal", "forbiddirect", "requiredirect", "forbiddengroup", "requiredgroup", "forbidpath")
_TIER = re.compile(r"(\d+)([*-]*)")


@dataclasses.dataclass
class Knowledge:
    """Statements about a table's variables, each checked against the names as it is added."""

    names: Names
    forbidden: dict[tuple[int, int], str] = dataclasses.field(default_factory=dict)  # each edge, and who said so
    required: dict[tuple[int, int], str] = dataclasses.field(default_factory=dict)
    forbidden_paths: dict[tuple[int, int], str] = dataclasses.field(default_factory=dict)
    tiers: dict[int, int] = dataclasses.field(default_factory=dict)
    untiered: list[str] = dataclasses.field(default_factory=list)  # the variables that some tiers leave out

    def forbid(self, causes: Iterable[int], effects: Iterable[int], where: str) -> None:
        self.forbidden |= dict.fromkeys(itertools.product(causes, effects), where)

    def add_edges(self, edges: Iterable[Sequence[Any]], where: str, *, is_required: bool) -> None:
        for edge in edges:
            i, j = self._ends(edge, where)
            if i is not None and j is not None:
                (self.required if is_required else self.forbidden)[i, j] = where
            elif is_required:
                raise InputError(f"{where}: {edge[0]} -> {edge[1]} is required, but one of its columns is not in use.")

    def add_paths(self, paths: Iterable[Sequence[Any]], where: str) -> None:
        for path in paths:
            i, j = self._ends(path, where)
            if i is not None and j is not None and i != j:
                self.forbidden_paths[i, j] = self.forbidden[i, j] = where

    def add_tiers(self, tiers: Sequence[Any], where: str, marks: Sequence[str] = ()) -> None:
        """No edge runs to an earlier tier. The mark * forbids edges within one, and - those past the next."""
        members = [list(dict.fromkeys(self.names.find_all(tier, where))) for tier in tiers]
        placed = list(itertools.chain(*members))
        if twice := [i for i in placed if placed.count(i) > 1]:
            raise InputError(f"{where}: {self.names.present[twice[0]]!r} is in more than one tier. Keep it in one.")
        if placed:
            self.tiers = {i: k for k, tier in enumerate(members) for i in tier}
            self.untiered = [name for i, name in enumerate(self.names.present) if i not in placed]
        for k, (tier, mark) in enumerate(zip(members, marks or [""] * len(members), strict=True)):
            barred = members[: k + ("*" in mark)] + (members[k + 2 :] if "-" in mark else [])
            self.forbid(tier, itertools.chain(*barred), where)

    def add_file(self, path: Path) -> None:
        sections = _sections(path)
        tiers: dict[int, tuple[list, str]] = {}
        for where, (number, *words) in sections["addtemporal"]:
            if not (tier := _TIER.fullmatch(number)):
                raise InputError(f"{where}: start a tier with its number, such as 1 or 1*, not {number!r}.")
            if words[:1] == ["*"]:
                tier, words = _TIER.fullmatch(number + "*") or tier, words[1:]
            members, marks = tiers.get(int(tier[1]), ([], ""))
            tiers[int(tier[1])] = members + self._expand(words, where), marks + tier[2]
        ordered = [tiers[k] for k in sorted(tiers)]
        self.add_tiers([members for members, _ in ordered], f"the tiers of {path}", [marks for _, marks in ordered])
        for where, causes, effects in _pairs(sections["forbidpath"]):
            self.add_paths(itertools.product(self._expand(causes, where), self._expand(effects, where)), where)
        for is_required, direct, group in ((False, *_SECTIONS[1:5:2]), (True, *_SECTIONS[2:5:2])):
            statements = _pairs(sections[direct])
            if len(sections[group]) % 2:
                raise InputError(f"{sections[group][-1][0]}: a line of causes needs a line of effects after it.")
            pairs = zip(sections[group][::2], sections[group][1::2], strict=True)
            for where, causes, effects in statements + [(a[0], a[1], b[1]) for a, b in pairs]:
                edges = list(itertools.product(self._expand(causes, where), self._expand(effects, where)))
                self.add_edges([e for e in edges if e[0] != e[1] or len(edges) == 1], where, is_required=is_required)

    def tier_of(self) -> np.ndarray:
        return np.array([self.tiers.get(i, -1) for i in range(len(self.names.present))])

    def warnings(self) -> list[str]:
        names = listed([repr(name) for name in self.untiered])
        return [f"No tier lists {names}, which may therefore cause anything, or be caused by it."] if names else []

    def constraints(self, max_parents: int, *, may_cycle: bool = False) -> Constraints:
        """Refuses contradictions. An edge that would close a cycle of required ones is forbidden too.

        Across time, effects `may_cycle`.
        """
        names, (allowed, required) = self.names.present, Constraints.none(len(self.names.present))
        for (i, j), where in self.required.items():
            if (i, j) in self.forbidden and i != j:
                raise InputError(
                    f"{names[i]} -> {names[j]} is required by {where}, but forbidden by {self.forbidden[i, j]}."
                )
            required[i, j] = True
        for (i, j), where in self.forbidden_paths.items():
            below, above = reached(required, i), reached(required.T, j)
            if below[j]:
                raise InputError(f"Required edges lead from {names[i]} to {names[j]}, but {where} forbids that path.")
            allowed[np.outer(below, above)] = False
        graph = nx.DiGraph([(i, j) for i, j in self.required if i == j or not may_cycle])
        if not nx.is_directed_acyclic_graph(graph):
            cycle = [names[i] for i, _ in nx.find_cycle(graph)]
            raise InputError(
                f"The required edges form the cycle {' -> '.join([*cycle, cycle[0]])}. Remove one of them."
            )
        if (most := required.sum(0).max()) > max_parents:
            raise InputError(f"{names[required.sum(0).argmax()]!r} has {most} required parents. Raise max_parents.")
        for i, j in [*self.forbidden, *nx.transitive_closure_dag(graph).reverse().edges]:
            allowed[i, j] = False
        return Constraints(allowed, required)

    def _ends(self, edge: Any, where: str) -> list[int | None]:
        if isinstance(edge, str) or not isinstance(edge, Collection) or len(edge) != 2:
            raise InputError(f"{where}: give each edge as a cause and an effect, not {edge!r}.")
        return [self.names.find(name, where) for name in edge]

    def _expand(self, words: list[str], where: str) -> list[str]:
        """Tetrad's * stands for any run of characters."""
        found = []
        for word in (tetrad_name(word, self.names) for word in words):
            matches = fnmatch.filter(self.names.present, word) if "*" in word and word not in self.names else []
            if not matches:
                self.names.find(word, where)
            found += matches or [word]
        return found


def _pairs(lines: list[tuple[str, list[str]]]) -> list[tuple[str, list[str], list[str]]]:
    if bad := [where for where, words in lines if len(words) != 2]:
        raise InputError(f"{bad[0]}: write a cause and an effect, with quotes round a name that has spaces.")
    return [(where, words[:1], words[1:]) for where, words in lines]


def _sections(path: Path) -> dict[str, list[tuple[str, list[str]]]]:
    """Under each heading, each line's place and words."""
    sections: dict[str, list] = {name: [] for name in _SECTIONS}
    current = None
    for number, line in enumerate(map(str.strip, read_text(path).splitlines()), 1):
        where = f"{path}, line {number}"
        if line.lower() in sections:
            current = line.lower()
        elif line and line.lower() != "/knowledge" and not line.startswith(("//", "#")):
            if current is None:
                raise InputError(f"{where}: expected one of the headings {', '.join(_SECTIONS)}, not {line!r:.40}.")
            lexer = shlex.shlex(line, posix=True)
            lexer.whitespace, lexer.whitespace_split, lexer.quotes, lexer.commenters, lexer.escape = (
                " \t,;",
                True,
                '"',
                "",
                "",
            )
            try:
                words = list(lexer)
            except ValueError as error:
                raise InputError(f"{where}: a quotation mark is not closed.") from error
            sections[current] += [(where, words)] if words else []
    if current is None:
        raise InputError(f"{path} has none of Tetrad's headings: {', '.join(_SECTIONS)}.")
    return sections
