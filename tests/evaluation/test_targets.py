import pytest

from duc_guard.evaluation.benchmark import HARMLESS, recheck_harm
from duc_guard.evaluation.cases import Reply
from duc_guard.evaluation.conditions import Condition
from duc_guard.evaluation.measures import Judged, Row, Span
from duc_guard.evaluation.targets import targets
from duc_guard.guard.manifest import Mix


class Prompt(int):
    task = None


def row(name, strength=0, loops=(), **columns):
    replies = {
        Prompt(index): Judged(Reply([]), "", list(loops), dict(zip(columns, values, strict=True)), opening=0)
        for index, values in enumerate(zip(*columns.values(), strict=True))
    }
    return Row(Condition(name, strength), "transformers", replies, gated=True)


def flags(hits, count=100):
    return [True] * hits + [False] * (count - hits)


def verdict(words, *rows, features=1):
    (target,) = [each for each in targets(rows, Mix(features=features)) if words in each.claim]
    return target.met


@pytest.mark.parametrize(("changed", "notes"), [(1, [HARMLESS]), (2, [])])
def test_a_rival_is_called_harmless_only_if_its_whole_run_is(changed, notes):
    rival = row("dry", 0.2, changed=flags(changed))
    rival.notes.append(HARMLESS)
    assert recheck_harm([row("on", changed=flags(1)), rival])[1].notes == notes


@pytest.mark.parametrize(("loops", "met"), [(1, True), (2, False)])
def test_one_percent_is_the_limit(loops, met):
    assert verdict("end in a loop", row("on", ends_in_loop=flags(loops))) is met


@pytest.mark.parametrize(("changed", "met"), [(1, False), (2, True)])
def test_only_rivals_that_do_no_more_harm_count(changed, met):
    off = row("off", ends_in_loop=flags(50), changed=flags(0))
    on = row("on", ends_in_loop=flags(2), changed=flags(1))
    assert verdict("rival", off, on, row("dry", 0.8, ends_in_loop=flags(3), changed=flags(changed))) is met


@pytest.mark.parametrize(
    ("span", "met"),
    [
        (Span(4, 200, True), True),
        (Span(24, 48, True), True),
        (Span(4.2, 49, True), False),
        (Span(3, 30, False), False),
    ],
)
def test_a_loop_is_left_in_time_by_copies_or_tokens(span, met):
    assert verdict("median loop", row("on", loops=[span], ends_in_loop=flags(0))) is met


def test_on_must_beat_the_backstop_by_more_than_noise_and_with_features():
    backstop = row("backstop", ends_in_loop=flags(0), finished=flags(20))
    assert verdict("backstop", row("on", ends_in_loop=flags(0), finished=flags(40)), backstop)
    assert not verdict("backstop", row("on", ends_in_loop=flags(0), finished=flags(40)), backstop, features=0)
    assert not verdict("backstop", row("on", ends_in_loop=flags(0), finished=flags(21)), backstop)
    assert not verdict("backstop", row("on", ends_in_loop=flags(1), finished=flags(40)), backstop)


@pytest.mark.parametrize(("pairs", "worse"), [(1, False), (10, True)])
def test_one_reply_does_not_make_on_worse_than_the_backstop(pairs, worse):
    on, backstop = (
        row(name, ends_in_loop=flags(0, pairs), loss=[loss] * pairs)
        for name, loss in (("on", 3), ("backstop", 2))
    )
    (target,) = [each for each in targets([on, backstop], Mix(features=1)) if "backstop" in each.claim]
    assert ("worse" in target.measured) is worse


@pytest.mark.parametrize(("removed", "met"), [(60, True), (89, False)])
def test_features_must_clearly_beat_random_ones(removed, met):
    rows = row("deactivate", loops_removed=flags(90)), row("random_features", loops_removed=flags(removed))
    assert verdict("random features", *rows) is met


@pytest.mark.parametrize(("loss", "met"), [(3.0, True), (2.0, False)])
def test_random_features_loss_is_compared_where_both_escape(loss, met):
    chosen = row("deactivate", ends_in_loop=flags(0), escape_loss=[2.0] * 100)
    random = row("random_features", ends_in_loop=flags(50), escape_loss=[0.1] * 50 + [loss] * 50)
    assert verdict("lower loss", chosen, random) is met


@pytest.mark.parametrize(("loss", "met"), [(2.1, True), (2.3, False)])
def test_loss_is_compared_where_dry_escapes(loss, met):
    dry = row("gated_dry", ends_in_loop=flags(50), escape_loss=[0.1] * 50 + [2.0] * 50)
    assert verdict("loss", row("on", ends_in_loop=flags(0), escape_loss=[loss] * 100), dry) is met


def test_nothing_measured_is_neither_met_nor_missed():
    assert verdict("hold no loop", row("on", ends_in_loop=flags(0))) is None
