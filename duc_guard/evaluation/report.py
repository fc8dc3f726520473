"""An evaluation's results: as terminal tables, JSON, Markdown and a page."""

import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from matplotlib.figure import Figure
from rich import box
from rich.console import Console
from rich.table import Table as TerminalTable

from duc_guard.calibration.pages import render
from duc_guard.evaluation.cases import Case, Setting
from duc_guard.evaluation.conditions import ABLATIONS, SWEEPS
from duc_guard.evaluation.measures import MEASURES, Row
from duc_guard.evaluation.targets import Target
from duc_guard.evaluation.tasks import KINDS
from duc_guard.text.intervals import Estimate

HEADLINE = ("ends_in_loop", "changed", "task_success")
MAIN = (
    "ends_in_loop",
    "loop_tokens",
    "finished",
    "ended",
    "loss",
    "duplicate_items",
    "changed",
    "task_success",
)
GATED = ("gate_opens", "loops_removed", "escape_loss", "escape_pairs", "tokens")
VERDICTS = {True: "met", False: "MISSED", None: "not measured"}
EXAMPLES = 8  # Of rescues, and as many of failures and of harm.


class Table(NamedTuple):
    title: str
    headings: list[str]
    rows: list[list[str]]


@dataclass
class Section:
    setting: Setting
    rows: list[Row]
    targets: list[Target]

    @property
    def title(self) -> str:
        heat, prompts = self.setting.temperature, len(self.setting.prompts)
        sampling = f"Temperature {heat:g}" if heat else "Greedy"
        return f"{sampling}, {self.setting.tokens:,} tokens, {prompts} prompts"

    @property
    def best_rows(self) -> list[Row]:
        """Without the rivals' other strengths."""
        return [row for row in self.rows if row.notes or not row.condition.strength]

    def tables(self) -> list[Table]:
        tables = [
            _measures("Loops and harm", self.best_rows, MAIN),
            _measures("Behind the gate", [row for row in self.rows if row.gated], GATED),
            _targets(self.targets),
        ]
        return [table for table in tables if table.rows]

    def details(self) -> list[Table]:
        kinds = {kind: cases for kind in KINDS if (cases := _tasks(self.setting, kind))}
        by_kind = [
            [
                str(row.condition),
                *(f"{sum(row.values('task_success', own).values())} of {len(own)}" for own in kinds.values()),
            ]
            for row in self.rows
            if kinds
        ]
        tables = [
            _measures(
                "Every strength", [row for row in self.rows if row.condition.strength], (*HEADLINE, "ended")
            ),
            Table("Tasks solved", ["Condition", *kinds], by_kind),
        ]
        return [table for table in tables if table.rows]

    def plot(self) -> Figure:
        figure = Figure(figsize=(11, 4.2), layout="constrained")
        harms = ["changed", "tasks_lost"] if self.setting.tasks else ["changed"]
        panels = figure.subplots(1, len(harms), sharey=True, squeeze=False)[0]
        for axes, harm in zip(panels, harms, strict=True):
            for name in dict.fromkeys(row.condition.name for row in self.rows):
                own = [row for row in self.rows if row.condition.name == name]
                loops = [row.estimate("ends_in_loop") for row in own]
                across = [100 * row.estimate(harm).value for row in own]
                style = _style(name)
                axes.plot(across, [100 * each.value for each in loops], label=name, **style)
                ends = ([100 * getattr(each, end) for each in loops] for end in ("low", "high"))
                axes.vlines(across, *ends, color=style["color"], alpha=0.25, linewidth=1)
            axes.set(xlabel=f"{MEASURES[harm].heading} (%)", ylim=(-4, 104))
            axes.set_xlim(min(axes.get_xlim()[0], -4), 104)
            axes.spines[["top", "right"]].set_visible(False)
        panels[0].set_ylabel("Ends in a loop (%)")
        figure.legend(
            *panels[0].get_legend_handles_labels(), loc="outside right center", frameon=False, fontsize=9
        )
        return figure

    def examples(self) -> Iterator[tuple[str, Case, list[Row]]]:
        """The first rescues, failures and harmed replies of `on`, beside `off` and the best rival."""
        named = {row.condition.name: row for row in self.rows}
        if not (on := named.get("on")):
            return
        rivals = sorted((row for row in self.rows if row.notes), key=lambda row: row.average("ends_in_loop"))
        rows = [named["off"], on, *rivals[:1]]
        outcomes = {
            "loops_removed": "Rescued",
            "ends_in_loop": "Still loops",
            "changed": "Changed",
            "tasks_lost": "Task lost",
        }
        for measure, outcome in outcomes.items():
            for case in [case for case, value in on.values(measure).items() if value > 0][:EXAMPLES]:
                yield outcome, case, [row for row in rows if case in row.replies]

    def data(self) -> dict[str, Any]:
        return {
            "temperature": self.setting.temperature,
            "tokens": self.setting.tokens,
            "targets": [target._asdict() for target in self.targets],
            "rows": [
                {
                    **row.condition._asdict(),
                    "backend": row.backend,
                    "notes": row.notes,
                    "measures": {name: _data(row.estimate(name)) for name in MEASURES},
                    "tasks": {
                        kind: _data(row.estimate("task_success", _tasks(self.setting, kind)))
                        for kind in KINDS
                    },
                    "loops": [span._asdict() for span in row.loops],
                }
                for row in self.rows
            ],
        }


def _tasks(setting: Setting, kind: str) -> list[Case]:
    return [case for case in setting.tasks if case.task and case.task.kind == kind]


def _style(name: str) -> dict[str, Any]:
    if name in SWEEPS:
        return {"color": f"C{list(SWEEPS).index(name)}", "marker": "o", "markersize": 5, "linewidth": 1}
    if name in ABLATIONS:
        return {
            "color": "dimgrey",
            "marker": "^v<>Dph"[ABLATIONS.index(name)],
            "fillstyle": "none",
            "linestyle": "",
        }
    marker = {"on": "*", "off": "s", "off_again": "x"}[name]
    return {
        "color": "black",
        "marker": marker,
        "markersize": 15 if name == "on" else 7,
        "linestyle": "",
        "zorder": 3,
    }


def _data(estimate: Estimate) -> dict[str, Any] | None:
    return None if math.isnan(estimate.value) else estimate._asdict()


def _cell(estimate: Estimate, style: str) -> str:
    value, low, high = (f"{part:{style}}" for part in estimate[:3])
    return f"{value} ({low.rstrip('%')} to {high.rstrip('%')})" if estimate.count else "-"


def _measures(title: str, rows: Sequence[Row], names: Sequence[str]) -> Table:
    names = [name for name in names if any(row.values(name) for row in rows)]
    cells = [
        [
            row.label,
            str(len(row.values("tokens"))),
            *(_cell(row.estimate(name), MEASURES[name].style) for name in names),
        ]
        for row in rows
    ]
    return Table(title, ["Condition", "Prompts", *(MEASURES[name].heading for name in names)], cells)


def _targets(targets: Sequence[Target]) -> Table:
    rows = [[target.claim, target.measured, VERDICTS[target.met]] for target in targets]
    return Table("Targets", ["Target", "Measured", "Result"], rows)


def _markdown(table: Table) -> str:
    lines = [table.headings, ["---"] * len(table.headings), *table.rows]
    return f"### {table.title}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)


@dataclass
class Report:
    about: dict[str, Any]
    sections: list[Section]
    file_targets: list[Target]

    @property
    def file_table(self) -> Table:
        return _targets(self.file_targets)

    def print(self) -> None:
        console = Console(markup=False, highlight=False, emoji=False)
        tables = []
        for section in self.sections:
            tables += [_measures(section.title, section.best_rows, HEADLINE), _targets(section.targets)]
        for table in (*tables, self.file_table):
            shown = TerminalTable(*table.headings, title=table.title, box=box.SIMPLE, title_justify="left")
            for row in table.rows:
                shown.add_row(*row)
            if table.rows:
                console.print(shown)

    def write(self, folder: Path) -> None:
        data = self.about | {
            "settings": [section.data() for section in self.sections],
            "real_files": [target._asdict() for target in self.file_targets],
        }
        markdown = []
        for section in self.sections:
            markdown += [f"## {section.title}\n", *map(_markdown, section.tables() + section.details())]
        markdown += ["## Real files\n", _markdown(self.file_table)] * bool(self.file_targets)
        replies = (
            {
                "condition": str(row.condition),
                "temperature": case.temperature,
                "max_tokens": case.max_tokens,
                "prompt": case.text,
                "reply": judged.text,
                "measures": judged.values,
            }
            for section in self.sections
            for row in section.rows
            for case, judged in row.replies.items()
        )
        files = {
            "results.json": json.dumps(data, indent=1, allow_nan=False) + "\n",
            "results.md": "\n".join(markdown),
            "replies.jsonl": "".join(json.dumps(reply) + "\n" for reply in replies),
            "report.html": render("evaluation.html", report=self),
        }
        for name, text in files.items():
            (folder / name).write_text(text, encoding="utf-8", errors="replace")
