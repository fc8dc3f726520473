"""The backstop: behind an open gate, damps what the reply has already said, and ends it as a last resort."""

import numpy as np
import torch
from torch import Tensor

from duc_guard.guard.history import token_at
from duc_guard.guard.native import Integers, Record, Records, native
from duc_guard.guard.vocabulary import BITS, SPELLINGS, STEMS
from duc_guard.guard.window import LONGEST_MATCH, WINDOW, is_name, kinds_after, read_window

PRESENCE = 1.5  # Logits lost by a word that the window holds.
PER_MATCH = 2.0  # Logits lost for each token of the earlier passage that it would continue.
COOLING = 2.0  # With its favourite words damped, a model that samples would draw junk from a flat tail.
END_BIAS = 1000.0  # Added, not set, so that a grammar's ban on ending stands.
END_ON_A_COPY = -12.0  # A reply that stops there has not left its loop.

_CANDIDATES = (WINDOW + 1) * (SPELLINGS + STEMS) + 1
_BUCKETS = 4096
# Each of the first `count` tokens, which all differ, loses its loss. Then the whole row is scaled.
ADJUSTMENT = np.dtype(
    [
        ("scale", np.float32),
        ("count", np.int32),
        ("tokens", np.int32, _CANDIDATES),
        ("losses", np.float32, _CANDIDATES),
    ]
)


def adjust_(logits: Tensor, adjustments: Records) -> None:
    """Row by row, since few gates are open at once."""
    for row, scale in enumerate(adjustments["scale"].tolist()):
        if scale != 1:
            damp_(logits[row], adjustments[row]).mul_(scale)


def damp_(logits: Tensor, adjustment: Record) -> Tensor:
    """For one row."""
    count = adjustment["count"]
    tokens, losses = adjustment["tokens"][:count], adjustment["losses"][:count]
    real = tokens < logits.shape[0]
    places, amounts = torch.from_numpy(tokens[real]), torch.from_numpy(losses[real])
    return logits.index_add_(0, places.to(logits.device), amounts.to(logits), alpha=-1)


@native
def plan_adjustment(
    table: Records, history: Record, index: int, verdict: Record, strength: float, end: int, plan: Record
) -> None:
    """Fills in `plan` for a token whose gate is open. `end` is the token that ends the loop, or -1."""
    plan.scale = COOLING
    window, since_word = read_window(table, history, index), 0
    while since_word < WINDOW and not window.kinds[since_word] & BITS.letter:
        since_word += 1
    after_backslash = window.kinds[0] & (BITS.escape | BITS.initial) == BITS.escape
    finishing = BITS.glued if since_word == 0 else BITS.escape * after_backslash  # What has been begun.

    places = np.zeros(_BUCKETS, np.int64)
    for age in range(WINDOW + (verdict.period > WINDOW)):
        if age < WINDOW:
            token, kinds = window.tokens[age], window.kinds[age]
            match, names_field = window.matches[age], window.names[age]
        else:  # A loop longer than the window continues with the token that followed the phrase's last copy.
            token = token_at(table, history, index - verdict.period + 1)
            kinds = kinds_after(table, token, window.tokens[0])
            match, names_field = LONGEST_MATCH, is_name(window, token)
        # Among words, only the choice of the next word is damped: spelling, numbering and syntax stay whole.
        # Punctuation that repeats with no word between is a loop of its own, such as empty items.
        syntax = not kinds & BITS.letter and (age >= since_word or match < LONGEST_MATCH)
        if token == len(table) - 1 or (verdict.wordy and (syntax or kinds & finishing != 0 or names_field)):
            continue
        # Barred from a word, a model spells it in pieces. Those begin other words too, so they lose less.
        for spelling in range(SPELLINGS + STEMS if match else SPELLINGS):
            place = _place(plan, places, table[token]["spellings"][spelling])
            loss = strength * (PER_MATCH * match + PRESENCE * (spelling < SPELLINGS))
            plan.losses[place] = max(plan.losses[place], loss)

    if end >= 0:
        bias = END_BIAS if verdict.ending else END_ON_A_COPY * (verdict.on_a_copy and not verdict.reasoning)
        plan.losses[_place(plan, places, end)] -= bias / COOLING


@native
def _place(plan: Record, places: Integers, token: int) -> int:
    """Where the plan lists `token`, which is added if new. `places` is a hash table, and counts from 1."""
    bucket = token % _BUCKETS
    while places[bucket] and plan.tokens[places[bucket] - 1] != token:
        bucket = (bucket + 1) % _BUCKETS
    if not places[bucket]:
        plan.tokens[plan.count], plan.losses[plan.count] = token, 0
        plan.count += 1
        places[bucket] = plan.count
    return int(places[bucket] - 1)
