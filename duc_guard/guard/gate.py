"""The gate: decides from a reply's tokens alone, one by one, whether it is looping."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from duc_guard.guard.droughts import follow_drought
from duc_guard.guard.history import EMPTY_HISTORY, HISTORY, at, token_at, tokens_since, total
from duc_guard.guard.native import Integers, Record, Records, entry, native
from duc_guard.guard.phrases import WORDS_KEY, read_phrase
from duc_guard.guard.quotes import remember_prompt
from duc_guard.guard.templates import follow_template
from duc_guard.guard.vocabulary import Vocabulary

ECHO_WINDOW, ECHO_COUNT = 64, 48  # A mutating loop: nearly every token is one of a few words.

HOLD, HOLD_PER_STRAIN, MAX_HOLD = 32, 8, 96  # Tokens that the gate stays open after it last saw the loop.
MEMORY = 256  # Tokens for which a relapse reopens it, and over which strain is counted.
RELAPSE_IN_PROSE, RELAPSE = 7, 20  # The drought that reopens it.
STRAIN_PER_LEVEL = 6
MAX_LEVEL = 4.0
END_AT_BOUNDARY, END_ANYWHERE = 24, 56  # Strain at which the reply is ended.
BOUT_AT_BOUNDARY, BOUT_ANYWHERE = 1024, 1536  # So is one that goes from loop to loop for so many tokens.

VERDICT = np.dtype(
    [
        ("level", np.float32),  # 0 while shut; from 1 upwards the longer the loop lasts.
        ("period", np.int32),  # Distance to the last copy of the token's phrase, or 0.
        ("looping", np.bool_),
        ("on_a_copy", np.bool_),  # Nothing but separators has followed a loop of words.
        ("ending", np.bool_),
        ("reasoning", np.bool_),
        ("wordy", np.bool_),
    ],
    align=True,
)
type Verdicts = np.recarray[Any, Any]


class Gate:
    """Each reply has a slot."""

    def __init__(self, vocabulary: Vocabulary, slots: int = 1) -> None:
        self.vocabulary = vocabulary
        self.histories = np.zeros(slots, HISTORY)

    def admit(self, slot: int, prompt: Sequence[int]) -> None:
        """Start a new reply in `slot`."""
        self.histories[slot : slot + 1].view(np.uint8)[:] = EMPTY_HISTORY.view(np.uint8)
        tokens = np.array(prompt, np.int64).clip(0, self.vocabulary.blank)
        remember_prompt(self.vocabulary.table, self.histories, slot, tokens)
        if markers := self.vocabulary.reasoning:
            # A chat template opens the block in the prompt's last few tokens.
            last = next((token for token in reversed(prompt[-WORDS_KEY:]) if token in markers), None)
            self.histories["reasoning"][slot, at(-1)] = last == markers[0]

    def feed(self, slot: int, tokens: Sequence[int], start: int = 0) -> Verdicts:
        """Judge consecutive tokens of one reply, of which the first has index `start`."""
        verdicts = np.zeros(len(tokens), VERDICT)
        _judge_all(self.vocabulary.table, self.histories, slot, start, np.array(tokens, np.int64), verdicts)
        return verdicts.view(np.recarray)


@entry
def _judge_all(
    table: Records, histories: Records, slot: int, start: int, tokens: Integers, verdicts: Records
) -> None:
    for offset in range(len(tokens)):
        judge(table, histories[slot], start + offset, tokens[offset], verdicts[offset])


@native
def judge(table: Records, history: Record, index: int, token: int, verdict: Record) -> None:
    """Takes in the reply's token of this index, and fills in `verdict`."""
    here = at(index)
    history.tokens[here] = token
    known: Record = table[token_at(table, history, index)]
    opens, closes = known.opens_reasoning, known.closes_reasoning
    history.reasoning[here] = opens or (history.reasoning[at(index - 1)] and not closes)
    memory = min(MEMORY, tokens_since(history.since_reasoning, index, closes))  # An answer starts afresh.

    phrase = read_phrase(table, history, index)
    drought = follow_drought(table, history, index, phrase)
    history.echoes[here] = echo = phrase.echo and not drought.prompted
    mutating = echo and total(history.echoes, index, ECHO_WINDOW) >= ECHO_COUNT
    template = follow_template(table, history, index, phrase.wordy)
    stuck = drought.stuck
    # A sentence or a long line can turn anywhere, but a short item or a counter would be misspelt.
    can_turn = phrase.at_pause or not (phrase.short_items or phrase.undecided)
    certain = template.stuck or mutating
    alert = tokens_since(history.since_stuck, index, certain or (stuck and can_turn)) < memory
    history.after_template[here] = alert and (template.stuck or history.after_template[at(index - 1)] != 0)
    if history.after_template[here] and template.length > drought.length:  # A new number is then no way out.
        drought = template
    relapse = drought.period > 0 and drought.length >= (RELAPSE_IN_PROSE if phrase.prose else RELAPSE)
    history.hits[here] = looping = alert and (certain or stuck or relapse)

    since_hit = tokens_since(history.since_hit, index, looping)
    strain = total(history.hits, index, memory) if since_hit < memory else 0
    is_open = strain > 0 and since_hit < min(HOLD + HOLD_PER_STRAIN * (strain - 1), MAX_HOLD)
    verdict.level = min(1 + (strain - 1) / STRAIN_PER_LEVEL, MAX_LEVEL) if is_open else 0.0
    verdict.period, verdict.looping = drought.period, looping
    verdict.on_a_copy = phrase.wordy and strain > 0 and since_hit <= phrase.trailing_separators
    longest_bout = BOUT_AT_BOUNDARY if phrase.at_boundary else BOUT_ANYWHERE
    verdict.ending = is_open and (
        strain >= (END_AT_BOUNDARY if phrase.at_boundary else END_ANYWHERE)
        or (not verdict.on_a_copy and _bout(history, index) >= longest_bout)
    )
    verdict.reasoning, verdict.wordy = history.reasoning[here], phrase.wordy


@native
def _bout(history: Record, index: int) -> int:
    """For how many tokens each loop or relapse has come within memory of the last."""
    length, limit = 0, min(int(history.since_reasoning[at(index)]), BOUT_ANYWHERE)
    while length < limit and history.since_hit[at(index - length)] < MEMORY:
        length += history.since_hit[at(index - length)] + 1
    return min(length, limit)


def replay(vocabulary: Vocabulary, prompt: Sequence[int], reply: Sequence[int]) -> Verdicts:
    """The verdict on each token of a reply."""
    gate = Gate(vocabulary)
    gate.admit(0, prompt)
    return gate.feed(0, reply)


def compile_gate(vocabulary: Vocabulary) -> None:
    """So that no request waits for the compiler."""
    replay(vocabulary, [], [])


def opening(verdicts: Verdicts) -> int | None:
    """The index of the first token at which the gate is open."""
    opened = np.flatnonzero(verdicts.level)
    return int(opened[0]) if len(opened) else None


def first_open(vocabulary: Vocabulary, prompt: Sequence[int], reply: Sequence[int]) -> int | None:
    return opening(replay(vocabulary, prompt, reply))


def ends_reply(verdicts: Verdicts) -> bool:
    """Whether the backstop, after the last token, forces the end of the reply."""
    return bool(len(verdicts) and verdicts.ending[-1] and not verdicts.reasoning[-1])
