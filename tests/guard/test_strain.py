"""What the gate does once it has opened."""

from itertools import chain, islice

import pytest

from duc_guard.guard.gate import MAX_HOLD, MAX_LEVEL, first_open, opening, replay
from tests.guard.samples import STORY


def test_strength_rises_until_the_reply_is_ended(language):
    verdict = replay(language.vocabulary, [], language.encode("It is what it is. " * 30))
    assert verdict.level.tolist() == sorted(verdict.level)
    assert verdict.level[-1] > 2
    assert verdict.ending[-1]


@pytest.mark.parametrize("relapses", [True, False])
def test_a_reply_that_goes_from_loop_to_loop_is_ended_on_a_new_sentence(base, relapses):
    kinds, stop = base.vocabulary.kinds, base.token(".")
    words = iter((kinds.word & kinds.spaced & ~kinds.code).nonzero()[2000::7, 0].tolist())
    reply = []
    for _ in range(6):
        new = [[*islice(words, 14), stop] for _ in range(24)]
        reply += chain(new[0] * 2, *new[:12], new[1] * relapses, *new[12:])
    verdict = replay(base.vocabulary, [], reply)
    assert 0 < verdict.level.max() < MAX_LEVEL
    assert verdict.ending.any() == relapses
    if relapses:
        end = verdict.ending.argmax()
        assert 1024 <= end - opening(verdict) < 1536
        assert reply[end] == stop
        assert not verdict.looping[end]


def test_closes_after_an_escape_and_reopens_sooner(language):
    loop, again = language.encode("It is what it is. " * 6), language.encode("So we wait here. " * 6)
    escape = language.encode(STORY + " ".join(STORY.split()[::-1]))[: MAX_HOLD + 8]
    level = replay(language.vocabulary, [], loop + escape + again).level
    after = level[len(loop) + len(escape) :]
    assert level[len(loop) - 1] > 0
    assert after[0] == 0
    assert after.nonzero()[0][0] < first_open(language.vocabulary, [], again)


@pytest.mark.parametrize("in_prompt", [True, False])
def test_the_answer_after_a_reasoning_block_starts_afresh(chat, in_prompt):
    start, end = chat.vocabulary.reasoning
    thought = chat.encode("Wait, check the sum. " * 120)
    prompt, reply = ([start], thought) if in_prompt else ([], [start, *thought])
    verdict = replay(chat.vocabulary, prompt, [*reply, end, *chat.encode(STORY)])
    assert verdict.reasoning[: len(reply)].all()
    assert verdict.ending[len(reply) - 1]
    assert not verdict.reasoning[len(reply) :].any()
    assert not verdict.level[len(reply) :].any()
