"""Runs a plan: `off`, `on` and the rivals' sweeps first, then whatever depends on their replies."""

from collections.abc import Iterator, Sequence
from typing import Any

from duc_guard.calibration.model import LanguageModel
from duc_guard.evaluation.cases import Case, Job, Reply, Setting
from duc_guard.evaluation.conditions import GUARD_MODES, LONG_NAMES, OFF, ON, Condition, Plan
from duc_guard.evaluation.local import Local
from duc_guard.evaluation.measures import Judge, Row
from duc_guard.evaluation.rivals import PENALTIES, detected_at
from duc_guard.evaluation.server import Server
from duc_guard.evaluation.store import Store
from duc_guard.guard.folder import Guard

type Backend = Local | Server
type Request = tuple[Backend, Job]
FEWEST_LOOPS, HARMLESS = "fewest loops", "best at no more harm"
DETECTION = "repetition_detection"


def recheck_harm(rows: list[Row]) -> list[Row]:
    """A rival that was harmless on the sweep's few prompts may not be on all of them."""
    named = {row.condition: row for row in rows}
    for row in rows:
        if HARMLESS in row.notes and not row.harms_no_more_than(named[ON]):
            row.notes.remove(HARMLESS)
    return rows


class Benchmark:
    def __init__(
        self,
        model: LanguageModel,
        guard: Guard,
        plan: Plan,
        store: Store,
        local: Local | None,
        server: Server | None,
    ) -> None:
        self._plan, self._store, self._judge = plan, store, Judge(model)
        main = server or local
        assert main
        self._main: Backend = main
        self._backends: dict[str, Backend] = dict.fromkeys(local.offers, local) if local else {}
        self._gated = set(local.gated) if local else set()
        self._backends |= dict.fromkeys(("off", "off_again", DETECTION), main)
        for mode, mix in guard.manifest.modes.items():
            if server and mode in GUARD_MODES and (mode in plan.served or not local):
                self._backends[mode] = server
                self._gated |= {mode} if mix.gated else set()
        self.left_out = [name for name in plan.names if name not in self._backends]
        self._replies: dict[Request, Reply] = {}

    def run(self, settings: Sequence[Setting]) -> list[list[Row]]:
        """The rows of each setting."""
        cases = [self._first_cases(setting) for setting in settings]
        self._fetch("Replies", [job for each in cases for job in self._requests(each, later=False)])
        notes = [self._choose_best(setting, each) for setting, each in zip(settings, cases, strict=True)]
        self._fetch(
            "Gated replies and best rivals",
            [job for each in cases for job in self._requests(each, later=True)],
        )
        return [
            recheck_harm(
                [self._row(condition, own, noted.get(condition, [])) for condition, own in each.items()]
            )
            for each, noted in zip(cases, notes, strict=True)
        ]

    def _first_cases(self, setting: Setting) -> dict[Condition, list[Case]]:
        cases = {}
        for name in self._plan.names:
            if name in self._backends and (name in LONG_NAMES or not setting.long):
                prompts = self._prompts(setting, name)[
                    : self._plan.sweep_prompts if name in PENALTIES else None
                ]
                for strength in self._plan.strengths.get(name, [0]):
                    cases[Condition(name, strength)] = prompts + setting.tasks
        return cases

    def _prompts(self, setting: Setting, name: str) -> list[Case]:
        return setting.prompts[: self._plan.limits.get(name)]

    def _choose_best(
        self, setting: Setting, cases: dict[Condition, list[Case]]
    ) -> dict[Condition, list[str]]:
        """Notes on each rival's best strengths, whose `cases` grow from the sweep's to all of the rival's."""
        on = self._row(ON, cases[ON]) if ON in cases and not self._waits(ON) else None
        notes: dict[Condition, list[str]] = {}
        for name in dict.fromkeys(condition.name for condition in cases if condition.strength):
            rows = [self._row(condition, own) for condition, own in cases.items() if condition.name == name]
            rows.sort(
                key=lambda row: [row.average(each) for each in ("ends_in_loop", "tasks_lost", "changed")]
            )
            harmless = [row for row in rows if on and row.harms_no_more_than(on)]
            for note, ranked in ((FEWEST_LOOPS, rows), (HARMLESS, harmless)):
                for row in ranked[:1]:
                    notes.setdefault(row.condition, []).append(note)
                    cases[row.condition] = self._prompts(setting, name) + setting.tasks
        return notes

    def _waits(self, condition: Condition) -> bool:
        """Whether it branches from `off`'s replies. `on` never does, so that its harm is measured."""
        return condition.name in self._gated and condition != ON

    def _requests(self, cases: dict[Condition, list[Case]], later: bool) -> Iterator[Request]:
        for condition, own in cases.items():
            for case in own:
                yield self._control(condition, case)
                due = later or not (self._waits(condition) or condition.name == "off_again")
                if due:
                    yield self._request(condition, case)

    def _control(self, condition: Condition, case: Case) -> Request:
        """The `off` reply to compare with: its own backend's, or the one that it branches from."""
        return self._main if self._waits(condition) else self._backends[condition.name], Job(OFF, case)

    def _request(self, condition: Condition, case: Case) -> Request:
        backend, control = self._backends[condition.name], self._control(condition, case)
        if condition.name == DETECTION:
            return control
        if not self._waits(condition):
            return backend, Job(condition, case)
        plain = self._replies[control]
        if (opened := self._judge.first_open(case, plain)) is None:
            return control
        return backend, Job(condition, case, tuple(plain.tokens[: opened + 1] * isinstance(backend, Local)))

    def _fetch(self, title: str, requests: list[Request]) -> None:
        for backend in dict.fromkeys(backend for backend, _ in requests):

            def key(job: Job, backend: Backend = backend) -> Any:
                return [backend.name, backend.key(job.condition.name), job]

            jobs = list(dict.fromkeys(job for owner, job in requests if owner is backend))
            replies = self._store.fetch(f"{title} ({backend.name})", jobs, key, backend.run)
            self._replies |= {(backend, job): Reply(*reply) for job, reply in zip(jobs, replies, strict=True)}

    def _row(self, condition: Condition, cases: list[Case], notes: Sequence[str] = ()) -> Row:
        gated, replies = condition.name in self._gated, {}
        for case in cases:
            reply = self._replies[self._request(condition, case)]
            if condition.name == DETECTION and (end := detected_at(reply.tokens, int(condition.strength))):
                reply = Reply(reply.tokens[:end], ended=end < len(reply.tokens))
            replies[case] = self._judge.judge(
                case, reply, self._replies[self._control(condition, case)], gated
            )
        return Row(condition, self._backends[condition.name].name, replies, gated, list(notes))
