"""Follows a reply's *drought*: the stretch since it last said something new.

A second copy of anything is a drought too, so a reply is stuck only when its drought repeats itself.
"""

from typing import NamedTuple

from duc_guard.guard.allowances import DATA_ALLOWANCE
from duc_guard.guard.cycles import ITEM_TOKENS, is_cycling, note_item
from duc_guard.guard.draws import is_drawing
from duc_guard.guard.history import NO_KEY, REACH, age_of, at, distance_to, tokens_since, total
from duc_guard.guard.native import Record, Records, native
from duc_guard.guard.phrases import WORDS_KEY, Phrase
from duc_guard.guard.quotes import QUOTE_SLACK, asked_copies, in_prompts_words, prompt_copies
from duc_guard.guard.spans import span, word_buckets

COPIES_WINDOW = 128  # Holds the second and third copy of a short loop.
# A shorter drought must be whole copies or whole items. Good prose, above all, reuses its phrases.
LONG, LONG_IN_PROSE = 64, 128
LEAD = 2  # Tokens by which a long loop's third copy may be short of its second.
QUOTE_WINDOW = 32  # A passage is a quotation if the prompt repeats half of this, not just some phrase in it.


class Drought(NamedTuple):
    length: int
    period: int  # Distance to the last copy of the phrase, or 0.
    prompted: bool  # The prompt accounts for the repetition.
    stuck: bool


@native
def follow_drought(table: Records, history: Record, index: int, phrase: Phrase) -> Drought:
    here, spoken = at(index), not (phrase.undecided or phrase.separator)
    history.keys[here] = NO_KEY if phrase.undecided else phrase.key
    history.spoken[here], history.item_ends[here] = spoken, phrase.ends_item
    note_item(history, index)

    distance = distance_to(history.keys, index, phrase.key)
    length = tokens_since(history.droughts, index, spoken and distance == REACH)
    prompted = _is_prompted(table, history, index, phrase, distance, length)
    # All lists of numbers have one shape, so they do not show that the line around them is quoted.
    history.quoted[here] = quoted = prompted and not phrase.figures
    quotation = prompted and total(history.quoted, index, QUOTE_WINDOW) >= QUOTE_WINDOW // 2
    third_copy = tokens_since(history.third_copies, index, spoken and (length < distance or quotation))

    history.distances[here] = spoken * (REACH if quoted else distance)
    # The key of a stretch's first token reaches back, and those tokens are copies too.
    history.key_tails[here] = spoken * (phrase.key_length - 1)
    history.wholes[here] = spoken and _third_copy_whole(history, index, phrase.allowance)

    stuck = length >= phrase.allowance and not prompted
    if stuck:
        silence = age_of(history.spoken, index, True, ITEM_TOKENS)  # It completes no copy, and undoes none.
        whole = silence < ITEM_TOKENS and history.wholes[at(index - silence)]
        lasting = length >= (LONG_IN_PROSE if phrase.prose else LONG) and third_copy + LEAD >= length // 2
        stuck = whole or lasting or (phrase.prose and is_cycling(history, index))
    if phrase.prose and not (stuck or prompted):
        copied = max(2 * distance, phrase.allowance)
        in_reach = copied < length + WORDS_KEY and copied + distance <= REACH
        stuck = in_reach and _has_period(history, index, distance, copied)
    if stuck and length < DATA_ALLOWANCE:
        stuck = not is_drawing(table, history, index)
    return Drought(length, distance % REACH, prompted, bool(stuck))


@native
def _is_prompted(
    table: Records, history: Record, index: int, phrase: Phrase, distance: int, length: int
) -> bool:
    """Whether the token copies what the prompt repeats or wants repeated, or may label one of its items."""
    if length >= REACH:
        return False
    if length < QUOTE_SLACK * distance * prompt_copies(history, phrase.shape_key):
        return True
    period = distance % REACH or QUOTE_WINDOW  # A counter has no last copy.
    if 0 < length < QUOTE_SLACK * period * history.asked_copies:
        copy = span(table, history, index, min(length + distance, QUOTE_WINDOW))
        # The words at its ends may be cut. A copy that itself says `5 times` echoes a sum, and no order.
        if in_prompts_words(history, word_buckets(table, copy)[1:-1]) and not asked_copies(table, copy):
            return True
    if not (phrase.short_items and history.allowed_items):
        return False
    items = total(history.item_ends, index, int(history.since_reasoning[at(index)]))
    return bool(items < history.allowed_items)


@native
def _has_period(history: Record, index: int, period: int, length: int) -> bool:
    """Whether the last `length` tokens each copy the one `period` before, and none quotes the prompt.

    Keys see that late where a loop begins within a sentence, since its first ones hold words from before it.
    """
    for later in range(index, index - length, -1):
        if history.quoted[at(later)] or history.tokens[at(later)] != history.tokens[at(later - period)]:
            return False
    return True


@native
def _third_copy_whole(history: Record, index: int, allowance: int) -> bool:
    """Whether the reply ends in a stretch that is twice as long as the way back to its farthest source.

    Unlike one exact period, this holds when copies differ in their counters or in what separates them.
    """
    farthest = 0
    for age in range(COPIES_WINDOW):
        farthest = max(farthest, history.distances[at(index - age)])
        if farthest > COPIES_WINDOW:
            break
        if age + 1 >= allowance and age + 1 + history.key_tails[at(index - age)] >= 2 * farthest:
            return True
    return False
