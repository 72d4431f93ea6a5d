"""A graph, as it is shown."""

from typing import NamedTuple

_UNCERTAIN = 0.2  # of a link's probability, in its reverse


class Link(NamedTuple):
    cause: int
    effect: int
    forward: float
    reverse: float
    in_dag: bool
    is_imposed: bool = False  # whether knowledge or time gave its direction
    sign: str | None = None
    strength: float | None = None

    @property
    def either(self) -> float:
        return min(self.forward + self.reverse, 1.0)

    @property
    def direction(self) -> str:
        if self.is_imposed:
            return "given"
        # One that is likely and yet outside the DAG was left out because its direction would close a cycle.
        is_left_out = not self.in_dag and self.either > 0.5
        return "uncertain" if self.reverse > _UNCERTAIN * self.either or is_left_out else "clear"


class Diagram(NamedTuple):
    names: list[str]
    links: list[Link]  # the DAG's first, and then by their probability
    tiers: list[int]  # each node's place in time, or -1
    hidden: list[list[int]]  # what each likely hidden cause acts on
    past: tuple[int, ...] = ()  # in a series, the last nodes are lags: of these variables

    @property
    def variables(self) -> list[int]:
        """The node in the present that each is, or is a lag of."""
        return [*range(len(self.names) - len(self.past)), *self.past]
