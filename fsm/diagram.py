"""A machine's table as Markdown with Mermaid diagrams.

Rows with the same source and trigger are tried in order, and often begin with the same guards. They are drawn as one
decision, in which guards that neighbouring rows share appear once.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import count, groupby, takewhile

from onceward.fsm.machine import Guard, Machine, Row
from onceward.fsm.states import State, Trigger

GENERATED = "<!-- Generated from the machines' tables by `onceward diagrams`. Do not edit. -->"
LEGEND = """\
Each decision starts at the state on top. Its numbered edges are tried in order, and the first whose guards all hold is
taken. A guard that fails gives the reason code in brackets. One without a code only selects an edge. `refused` means
that the state stays as it is and the caller gets the reason."""
_REFUSED = "refused"


def page(machine: Machine) -> str:
    parts = [GENERATED, f"# The `{machine.name}` machine, version {machine.version}", "## States"]
    parts += ["Edges name triggers. A trigger that is not drawn raises an error.", _overview(machine)]
    parts += ["## Decisions", LEGEND]
    for (source, trigger), rows in _decisions(machine).items():
        if any(row.guards for row in rows):
            parts += [f"### `{trigger}` from `{source}`", _fenced(["flowchart TD", *_Decision(source, rows).lines])]
    return "\n\n".join([*parts, "## Guards", _glossary(machine)]) + "\n"


def index(machines: Sequence[Machine]) -> str:
    shared = set.intersection(*(set(guards(machine)) for machine in machines))
    lines = ["| Machine | Guards beyond those that all share |", "|---|---|"]
    for machine in machines:
        own = ", ".join(f"`{name}`" for name in guards(machine) if name not in shared)
        lines.append(f"| [`{machine.name}`]({machine.name}.md) | {own} |")
    about = (
        "Each page is drawn from the table that runs: its states, each decision, and what each guard means.\n"
        "`plan_was_made` and `forge_was_read` pass on the reason of whatever failed: the planner, the pre-push hook "
        "or a read."
    )
    return "\n\n".join([GENERATED, "# State machines", about, "\n".join(lines)]) + "\n"


def guards(machine: Machine) -> dict[str, Guard]:
    """By name, in the order in which the table first uses them."""
    return {each.name: each for row in machine.rows for each in row.guards}


def edges(machine: Machine) -> dict[tuple[State, State], list[Trigger]]:
    """The triggers that can lead from one state to another."""
    found: dict[tuple[State, State], list[Trigger]] = {}
    for source, target, trigger in dict.fromkeys((row.source, row.target, row.trigger) for row in machine.rows):
        found.setdefault((source, target), []).append(trigger)
    return found


def _decisions(machine: Machine) -> dict[tuple[State, Trigger], list[Row]]:
    found: dict[tuple[State, Trigger], list[Row]] = {}
    for row in machine.rows:
        found.setdefault((row.source, row.trigger), []).append(row)
    return found


def _overview(machine: Machine) -> str:
    moves = (f"    {source} --> {target}: {', '.join(names)}" for (source, target), names in edges(machine).items())
    return _fenced(["stateDiagram-v2", f"    [*] --> {State.SUBMITTED}", *moves])


class _Decision:
    def __init__(self, source: State, rows: Sequence[Row]) -> None:
        self.lines = [f"    start([{source}])"]
        self._numbers = count(1)
        self._branch("start", rows, None)

    def _branch(self, node: str, rows: Sequence[Row], fallback: State | None) -> None:
        """Draw the edges out of `node`. `fallback` is where to go if no row holds."""
        guarded = list(takewhile(lambda row: row.guards, rows))
        if len(guarded) < len(rows):
            fallback = rows[len(guarded)].target
        for number, (shared, rests) in enumerate(_factored(guarded), 1):
            label = f"<b>{number}</b><br/>" + "<br/>".join(map(_claim, shared))
            if rests[0].guards:
                choice = f"choice{next(self._numbers)}"
                self.lines.append(f'    {node} -->|"{label}"| {choice}{{" "}}')
                self._branch(choice, rests, fallback)
            else:
                # A longer arrow, or Mermaid 11 lays the labels of a choice's parallel edges over each other.
                arrow = "-->" if node == "start" else "---->"
                self.lines.append(f'    {node} {arrow}|"{label}"| {_end(rests[0].target)}')
        self.lines.append(f'    {node} -.->|"otherwise"| {_end(fallback)}')


def _factored(rows: Sequence[Row]) -> Iterator[tuple[tuple[Guard, ...], list[Row]]]:
    """Each run of rows that begin alike, as the guards that they share and the rows without those."""
    done = 0
    for _, alike in groupby(rows, key=lambda row: row.guards[0]):
        run = list(alike)
        done += len(run)
        # A choice can fall through only to `otherwise`, so rows that later ones could stand in for are drawn whole.
        for part in [run] if done == len(rows) else [[row] for row in run]:
            columns = zip(*(row.guards for row in part), strict=False)
            shared = tuple(column[0] for column in takewhile(lambda column: len(set(column)) == 1, columns))
            yield shared, [row._replace(guards=row.guards[len(shared) :]) for row in part]


def _claim(guard: Guard) -> str:
    return f"{guard.name} <i>({guard.code})</i>" if guard.code else guard.name


def _end(state: State | None) -> str:
    return f"{state}([{state}])" if state else f"{_REFUSED}[{_REFUSED}]"


def _glossary(machine: Machine) -> str:
    lines = ["| Guard | What it means | Reason if it fails |", "|---|---|---|"]
    for each in guards(machine).values():
        reason = f"`{each.code}`" if each.code else "None: it selects an edge"
        lines.append(f"| `{each.name}` | {' '.join(each.meaning.split())} | {reason} |")
    return "\n".join(lines)


def _fenced(lines: Iterable[str]) -> str:
    return "\n".join(["```mermaid", *lines, "```"])
