"""Turns the tokens before a row into a key, which is equal where the reply says the same thing."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from duc_guard.guard.history import age_of_latest
from duc_guard.guard.vocabulary import Kind, Vocabulary

CONTEXT = 32  # Tokens that a key can depend on.
WORDS_KEY = 8  # Key length among words. Numbers recur by chance, so their keys use the whole context.
COUNTER_TOKENS = 6
WORD_NEARBY = 24
LIST_COMMAS, SHORT_LINES = 5, 8  # So many in the context make it a list, or a column of symbols.

# Tokens of drought that the gate allows, by what the text is. Outside prose, the tokens cannot tell a
# loop from wanted repetition, so the allowances are generous.
WORDS_ALLOWANCE = 24  # prose, lists and blank lines
CODE_ALLOWANCE = 56  # code, JSON, tables and other indented text
EMPTY_ITEMS_ALLOWANCE = 96  # bare counters, and short lines of symbols
RUN_ALLOWANCE = 160  # base64, digits, padding, rules, dot leaders and emoji
NUMBERS_ALLOWANCE = 384  # arrays and matrices

_MODULUS = 2**31 - 1
_MULTIPLIERS = [pow(48271, 7 * age + 3, _MODULUS) for age in range(CONTEXT)]


class Phrase(NamedTuple):
    key: Tensor
    shape_key: Tensor  # Blind to numbers and spelling; for comparison with the prompt.
    undecided: Tensor  # Part of what may turn out to be a list counter.
    wordy: Tensor
    prose: Tensor
    allowance: Tensor
    at_boundary: Tensor  # The token ends a line or a sentence.
    item_length: Tensor  # Of the line, sentence or list item that the token ends, or 0.
    at_pause: Tensor  # It ends a clause or an item, or the text has none: a good place to turn.
    echo: Tensor  # A word that the context already holds three times.


class Phrases:
    """A key covers the current line, sentence or list item only, which drops the counter before it.

    So `17. Leek` equals `18. Leek`, and items match in any order, while `7 x 3 = 21` keeps its numbers.
    """

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        device = vocabulary.kinds.device
        self._multipliers = torch.tensor(_MULTIPLIERS, device=device)
        self._far = torch.arange(CONTEXT, device=device) >= WORDS_KEY

    def read(self, recent: Tensor) -> Phrase:
        """`recent` is [rows, CONTEXT + 2], newest first."""
        kinds = torch.embedding(self._vocabulary.kinds, recent)
        own, before, earlier = (kinds[:, age : age + CONTEXT].unbind(2) for age in range(3))
        letter, number = own[Kind.LETTER], own[Kind.NUMBER]

        starts_word = letter & ~own[Kind.GLUED]
        after_text = before[Kind.LETTER] | before[Kind.NUMBER]
        wordy = (own[Kind.WORD] | (letter & ~after_text))[:, :WORD_NEARBY].any(1)
        continues = number | own[Kind.GLUED]  # as in `1.5` and `self.x`
        after_marker = before[Kind.MARKER] & (earlier[Kind.NUMBER] | earlier[Kind.INITIAL])
        after_counter = after_marker & ~continues & (before[Kind.STOP] | starts_word)
        # A number that ends a sentence and its line is no counter.
        line_has_words = age_of_latest(letter) <= age_of_latest(before[Kind.NEWLINE])
        result = line_has_words[:, None] & own[Kind.NEWLINE] & (own[Kind.STOP] | before[Kind.STOP])
        after_item = before[Kind.COMMA] & earlier[Kind.LETTER] & starts_word
        after_clause = before[Kind.NEWLINE] | (before[Kind.STOP] & ~continues) | after_item
        cuts = (after_counter | (wordy[:, None] & after_clause)) & ~(after_marker & result)
        symbols = ~(letter | number).any(1)
        outside = (cuts.cumsum(1) > cuts) | ((wordy | symbols)[:, None] & self._far)
        shapes = self._vocabulary.shapes[recent[:, :CONTEXT]]
        meanings = torch.where(number, recent[:, :CONTEXT], shapes)
        key = ((meanings + 1) * self._multipliers).masked_fill(outside, 0).sum(1) % _MODULUS

        numeric = number | (own[Kind.MARKER] & before[Kind.NUMBER] & ~result)
        lettering = (own[Kind.MARKER] & ~result & before[Kind.INITIAL] & earlier[Kind.NEWLINE])[:, 0]
        space = own[Kind.SPACE]
        indented = space & before[Kind.SPACE] & ~own[Kind.NEWLINE]
        code = (own[Kind.CODE] | indented).sum(1) > 1
        blank_lines = space.all(1) & own[Kind.NEWLINE].any(1)
        empty_items = (space | numeric).all(1) & after_counter.any(1)
        empty_items |= symbols & (own[Kind.NEWLINE].sum(1) >= SHORT_LINES)
        array = number.any(1) & (space | own[Kind.COMMA]).any(1)
        prose = wordy & ~code
        allowance = torch.where(array, NUMBERS_ALLOWANCE, RUN_ALLOWANCE)
        allowance = allowance.masked_fill(empty_items, EMPTY_ITEMS_ALLOWANCE).masked_fill(
            wordy, CODE_ALLOWANCE
        )
        allowance = allowance.masked_fill(prose | blank_lines, WORDS_ALLOWANCE)
        boundary = own[Kind.NEWLINE] | (own[Kind.STOP] & before[Kind.LETTER])
        comma = own[Kind.COMMA] & before[Kind.LETTER]
        pause = boundary | comma
        item_end = boundary | (comma & (comma.sum(1, keepdim=True) >= LIST_COMMAS))
        ends_item = item_end[:, 0] & ~item_end[:, 1] & ~space[:, 1]
        return Phrase(
            key=key.masked_fill(own[Kind.INITIAL][:, 0] & cuts[:, 0], 0),  # Any letter may count a list.
            shape_key=(shapes * self._multipliers)[:, :WORDS_KEY].sum(1) % _MODULUS,
            undecided=lettering | (numeric[:, 0] & ~numeric[:, :COUNTER_TOKENS].all(1)),
            wordy=wordy,
            prose=prose,
            allowance=allowance,
            at_boundary=boundary[:, 0],
            item_length=ends_item * (age_of_latest(item_end[:, 1:]) + 1),
            at_pause=pause[:, 0] | ~pause.any(1),
            echo=starts_word[:, 0] & ((shapes == shapes[:, :1]).sum(1) > 3),
        )


def prompt_shape_keys(shapes: NDArray[np.int64]) -> NDArray[np.int64]:
    """`Phrase.shape_key` at every position of a sequence."""
    return np.convolve(shapes, _MULTIPLIERS[:WORDS_KEY], "valid") % _MODULUS
