"""What a good guard achieves, checked against what was measured."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import median
from typing import NamedTuple

from duc_guard.evaluation.cases import Case
from duc_guard.evaluation.measures import COPIES_IN_TIME, MEASURES, TOKENS_IN_TIME, Row, difference
from duc_guard.guard.manifest import Mix
from duc_guard.text.intervals import Estimate, share

FEWEST_PAIRS = 5  # A bootstrap of fewer gives an interval that is far too narrow.
QUALITIES = (
    "ends_in_loop",
    "loop_tokens",
    "finished",
    "loss",
    "duplicate_items",
    "escape_loss",
    "escape_pairs",
)


class Target(NamedTuple):
    claim: str
    measured: str
    met: bool | None  # None if there was nothing to measure.


def shown(estimate: Estimate, style: str = ".1%") -> str:
    value, low, high, count = estimate
    return f"{value:{style}} ({low:{style}} to {high:{style}}, n={count})" if count else "nothing to measure"


def _bounded(claim: str, estimate: Estimate, least: float = 0, most: float = 1) -> Target:
    return Target(claim, shown(estimate), least <= estimate.value <= most if estimate.count else None)


def file_targets(openings: Mapping[str, Estimate]) -> list[Target]:
    return [
        _bounded(f"The gate opens on at most 1% of real {kind} pieces", estimate, most=0.01)
        for kind, estimate in openings.items()
    ]


def targets(rows: Sequence[Row], on_mix: Mix) -> Iterator[Target]:
    """Those whose conditions are among `rows`."""
    named = {row.condition.name: row for row in rows}
    if on := named.get("on"):
        yield _bounded("At most 1% of `on` replies end in a loop", on.estimate("ends_in_loop"), most=0.01)
        if any(row.condition.strength for row in rows):
            yield _against_rivals(
                on, [row for row in rows if row.condition.strength or row.condition.name == "off"]
            )
        yield _lateness(on)
        yield _harm(on)
        if (lost := on.estimate("tasks_lost")).count:
            success = on.estimate("task_success")
            measured = f"{shown(success, '.0%')}, against {success.value + lost.value:.0%} under `off`"
            yield Target("Task success does not fall under `on`", measured, lost.value <= 0)
        if "backstop" in named:
            yield _against_backstop(on, named["backstop"], bool(on_mix.features))
        if "gated_dry" in named:
            yield from _against_dry(on, named["gated_dry"])
    for name, least in (("deactivate", 0.8), ("steer", 0.25)):
        if name in named:
            yield _bounded(
                f"`{name}` removes at least {least:.0%} of loops",
                named[name].estimate("loops_removed"),
                least,
            )
    if {"deactivate", "random_features"} <= named.keys():
        yield from _against_random(named["deactivate"], named["random_features"])


def _against_rivals(on: Row, rivals: Sequence[Row]) -> Target:
    """`off` is every rival at strength 0. Each is compared with `on` on the prompts that both answered."""
    pairs = [
        (on.average("ends_in_loop", row.replies), row.average("ends_in_loop", on.replies), row)
        for row in rivals
        if row.harms_no_more_than(on)
    ]
    ours, theirs, closest = min(pairs, key=lambda pair: (pair[0] <= pair[1] / 2, pair[1]))
    return Target(
        "`on` has at most half the loops of any rival that does no more harm",
        f"{ours:.1%}, against {shown(closest.estimate('ends_in_loop', on.replies))} for {closest.condition}",
        ours <= theirs / 2,
    )


def _harm(on: Row) -> Target:
    target = _bounded(
        "`on` changes at most 1% of the replies that hold no loop", on.estimate("changed"), most=0.01
    )
    changed = [on.replies[case] for case, value in on.values("changed").items() if value]
    # The guard did nothing to these: the backend's rounding depends on the batch.
    if untouched := sum(judged.opening is None for judged in changed if on.gated):
        return target._replace(
            measured=f"{target.measured}; in {untouched} of {len(changed)} the gate never opened"
        )
    return target


def _lateness(on: Row) -> Target:
    claim = f"Under `on`, the median loop is left by copy {COPIES_IN_TIME} or {TOKENS_IN_TIME} tokens"
    if not (loops := on.loops):
        return Target(claim, "the judge finds no loop", None)
    in_time = share(span.in_time for span in loops)
    copies, tokens = median(span.copies for span in loops), median(span.tokens for span in loops)
    return Target(
        claim,
        f"{shown(in_time, '.0%')} in time; medians {copies:.1f} copies, {tokens:g} tokens",
        in_time.value >= 0.5,
    )


def _against_backstop(on: Row, backstop: Row, uses_features: bool) -> Target:
    claim = (
        "With the features, `on` clearly beats the backstop on a measure, and is no worse on loops or harm"
    )
    if not uses_features:
        return Target(claim, "this guard's `on` uses no features", False)
    # Where the gate stays shut the two are one computation, and any difference is rounding.
    cases = {case for case, judged in backstop.replies.items() if case.task or judged.opening is not None}
    findings: dict[str, list[str]] = {"better": [], "worse": [], "ahead, within noise": []}
    for name in QUALITIES:
        measure, change = MEASURES[name], difference(on, backstop, name, cases)
        least, most = sorted(measure.better * bound for bound in (change.low, change.high))
        clear = change.count >= FEWEST_PAIRS and (least > 0 or most < 0)
        ahead = measure.better * change.value > 0
        if clear or ahead:
            finding = ("better" if ahead else "worse") if clear else "ahead, within noise"
            findings[finding].append(f"{measure.heading.lower()} {shown(change, '+' + measure.style)}")
    behind = [
        MEASURES[name].heading.lower()
        for name in ("ends_in_loop", "changed", "tasks_lost")
        if difference(on, backstop, name, cases).value > 0
    ]
    parts = [
        f"{finding}: {', '.join(found)}"
        for finding, found in (findings | {"behind": behind}).items()
        if found
    ]
    return Target(claim, "; ".join(parts) or "no advantage", bool(findings["better"]) and not behind)


def _against_random(chosen: Row, random: Row) -> Iterator[Target]:
    lead = difference(chosen, random, "loops_removed")
    yield Target(
        "`deactivate` clearly removes more loops than random features",
        f"lead of {shown(lead)}",
        lead.low > 0 if lead.count else None,
    )
    # Junk breaks a loop too.
    change = difference(chosen, random, "escape_loss", set(_escaped(chosen)) & set(_escaped(random)))
    yield Target(
        "Where both escape, its text has a clearly lower loss than theirs",
        shown(change, "+.2f"),
        change.high < 0 if change.count >= FEWEST_PAIRS else None,
    )


def _escaped(row: Row) -> list[Case]:
    """Where a reply stays in a numbered loop, its only new text is the counter, whose loss is nearly 0."""
    return [case for case, loops in row.values("ends_in_loop").items() if not loops]


def _against_dry(on: Row, dry: Row) -> Iterator[Target]:
    for claim, measure, most, among in (
        ("Where gated DRY escapes too, the loss is within 10% of its", "escape_loss", 1.1, _escaped(dry)),
        ("After the gate opens, repeated pairs are at most half of gated DRY's", "escape_pairs", 0.5, None),
    ):
        if not (cases := on.values(measure, dry.values(measure, among))):
            yield Target(claim, "nothing to measure", None)
            continue
        ours, theirs = on.estimate(measure, cases), dry.estimate(measure, cases)
        style = MEASURES[measure].style
        yield Target(
            claim, f"{shown(ours, style)}, against {shown(theirs, style)}", ours.value <= most * theirs.value
        )
