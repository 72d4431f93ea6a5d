"""What a user should know before relying on an effect, in words."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from tttscl_jax.checks import listed
from tttscl_jax.effects import Answer, Effects, Question, Split
from tttscl_jax.result._effect import rounded, shown
from tttscl_jax.result._variable import Variable

WORTH_SAYING = 0.05  # of the draws
_POOR_OVERLAP = 0.2  # of the rows
_REMEDIES = {
    "instrument": "The estimate there uses {} as an instrument.",
    "front door": "The estimate there goes through the front door, {}.",
    "proxy": "The estimate there reads the hidden cause from its other effects, {}.",
    "": "Nothing there tells the two apart, so the interval is wide.",
}


class Caveats:
    def __init__(self, run: dict[str, Any], effects: Effects, variable: Callable[[int], Variable], rows: int) -> None:
        self._run = run
        self._effects = effects
        self._variable = variable
        self._rows = rows
        self._names = [*map(repr, run["columns"]), *(repr(column["name"]) for column in run.get("added_columns", ()))]

    def of(self, question: Question, answer: Answer) -> list[str]:
        cause, effect = (self._names[j] for j in question[:2])
        directly = "directly " * question.is_direct
        if answer.usual is None:
            source = "DAG" if "dag" in self._run["checks"] else "knowledge"
            said = [f"The effect is zero by your {source}, under which {cause} cannot act {directly}on {effect}."]
            return said + list(self._of_the_table())
        return [*self._of_the_graphs(question, answer), *self._of_the_rows(question, answer), *self._of_the_table()]

    def _of_the_graphs(self, question: Question, answer: Answer) -> Iterator[str]:
        i, j = question[:2]
        cause, effect = self._names[i], self._names[j]
        forward = self._effects.acts(i, j, is_direct=question.is_direct)
        backward = answer.is_ruled_out.mean()
        if backward > 1 - WORTH_SAYING:
            yield f"The effect is probably zero: in {backward:.0%} of the graphs, {effect} comes before {cause}."
        elif backward >= WORTH_SAYING:
            yield (
                f"The effect may be zero: in {backward:.0%} of the graphs, {effect} comes before {cause}, so the "
                "direction is unknown. If you know it, give it in tiers."
            )
        elif (unlinked := 1 - forward.mean() - answer.stand_ins - answer.remedies.total() / len(forward)) > 0.5:
            open_order = self._effects.may_act(j, i) and not self._run["settings"]["lags"]
            yield (
                f"In {unlinked:.0%} of the graphs, no edges lead from {cause} to {effect}: any effect is a faint one."
                + f" The answer takes {cause} to come first." * open_order
            )
        if answer.stand_ins >= 2 * WORTH_SAYING:
            yield (
                f"In {answer.stand_ins:.0%} of the graphs, a hidden cause of both explains the link. "
                "The table cannot rule that out, and the interval assumes that there is none."
            )
        if (blocked := answer.remedies.total() / len(forward)) >= 2 * WORTH_SAYING:
            remedy = Counter(name for name, _ in answer.remedies.elements()).most_common(1)[0][0]
            columns = next(columns for (name, columns), _ in answer.remedies.most_common() if name == remedy)
            yield (
                f"In {blocked:.0%} of the graphs, the two share a hidden cause that no adjustment removes. "
                + _REMEDIES[remedy].format(listed([self._names[k] for k in columns]))
            )

    def _of_the_rows(self, question: Question, answer: Answer) -> Iterator[str]:
        assert answer.usual is not None
        cause = self._names[question.cause]
        if answer.after_cause:
            yield (
                f"{cause} may itself move {listed([self._names[j] for j in answer.after_cause])}. So the answer is the "
                "mean effect on rows that were like these beforehand."
            )
        if question.cause in question.conditions and answer.remedies.total() > len(answer.changes) / 2:
            yield "Beside a hidden cause, the effect is taken to be the same in the treated as in the rest."
        if answer.usual.without_overlap > _POOR_OVERLAP:
            yield (
                f"The overlap is poor: for {answer.usual.without_overlap:.0%} of the rows, similar rows seldom have "
                f"both values of {cause}. There the answer rests on the fitted curves, and not on a comparison."
            )
        if answer.usual.split:
            yield self._of_split(answer.usual.split, self._variable(question.effect).scale)

    def _of_split(self, split: Split, scale: float) -> str:
        changes = [scale * change for change in split.changes]
        groups = []
        for (low, high), change in zip(split.groups, rounded(changes, min(map(abs, changes))), strict=True):
            if split.column < len(self._run["columns"]):
                low, high = map(self._variable(split.column).shown, (low, high))
            values = shown(low) if low == high else f"from {shown(low)} to {shown(high)}"
            groups.append(f"about {change} where {self._names[split.column]} is {values}")
        return f"The effect's sign differs between groups: {', and '.join(groups)}. Ask about each with `where`."

    def _of_the_table(self) -> Iterator[str]:
        if self._rows < self._run["rows"]:
            yield f"Only the {self._rows:,} saved rows of {self._run['rows']:,} were used. Give the table in `data`."
        # A far value is bounded here just as in the search.
        failed = [name for name, check in self._run["checks"].items() if not check["passed"] and name != "outliers"]
        if failed:
            yield f"The table failed these checks, so the graph or the interval may be wrong: {', '.join(failed)}."
