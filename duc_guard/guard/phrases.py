"""Turns the tokens before a row into a key, which is equal where the reply says the same thing."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from duc_guard.guard.context import CONTEXT, Context, in_numerals
from duc_guard.guard.history import age_of_latest
from duc_guard.guard.vocabulary import Kind, Vocabulary

WORDS_KEY = 8  # Key length among words. Numbers recur by chance, so their keys use the whole context.
PUNCTUATED = 4  # So many brackets, quotes and their like in the context make it code, though it has no words.

# Tokens of drought that the gate allows, by what the text is. Outside prose, the tokens cannot tell a
# loop from wanted repetition, so the allowances are generous.
WORDS_ALLOWANCE = 24  # prose, lists and blank lines
CODE_ALLOWANCE = 56  # code, JSON, tables and other indented text
EMPTY_ITEMS_ALLOWANCE = 96  # bare counters
RUN_ALLOWANCE = 160  # base64, digits, padding, rules, dot leaders and emoji
NUMBERS_ALLOWANCE = 384  # arrays and matrices
LABELS_ALLOWANCE = 768  # numbers with a label each, which may well be the content

KEY_MODULUS = 2**31 - 1
_MULTIPLIERS = [pow(48271, 7 * age + 3, KEY_MODULUS) for age in range(CONTEXT)]


class Phrase(NamedTuple):
    key: Tensor
    key_length: Tensor
    shape_key: Tensor  # Blind to numbers and spelling; for comparison with the prompt.
    undecided: Tensor  # Part of what may turn out to be a list counter.
    separator: Tensor  # Between two sentences, where a change says nothing new.
    trailing_separators: Tensor
    wordy: Tensor
    figures: Tensor  # Near words, but with none in its shape key.
    prose: Tensor
    allowance: Tensor
    at_boundary: Tensor  # The token ends a line or a sentence.
    item_length: Tensor
    short_items: Tensor
    at_pause: Tensor
    echo: Tensor  # A word that the context already holds three times, with no numbers to vary it.


class Phrases:
    """A key covers the current line, sentence or list item only, which drops the counter before it.

    So `17. Leek` equals `18. Leek`, and items match in any order, while `7 x 3 = 21` keeps its numbers.
    """

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        device = vocabulary.kinds.device
        self._multipliers = torch.tensor(_MULTIPLIERS, device=device)
        self._digit = torch.arange(Kind.COUNT, device=device) == Kind.NUMBER
        self._far = torch.arange(CONTEXT, device=device) >= WORDS_KEY

    def read(self, recent: Tensor) -> Phrase:
        """`recent` is [rows, CONTEXT + 2], newest first."""
        kinds = torch.embedding(self._vocabulary.kinds, recent)
        context = Context(torch.where(in_numerals(kinds)[..., None], self._digit, kinds))
        own, prose, cuts = context.own, context.prose, context.cuts()
        outside = (cuts.cumsum(1) > cuts) | ((context.wordy | context.symbols)[:, None] & self._far)
        shapes = self._vocabulary.shapes[recent[:, :CONTEXT]]
        meanings = torch.where(own[Kind.NUMBER], recent[:, :CONTEXT], shapes)
        meanings = meanings.masked_fill(prose[:, None] & own[Kind.SEPARATOR], self._vocabulary.blank)
        key = ((meanings + 1) * self._multipliers).masked_fill(outside, 0).sum(1) % KEY_MODULUS
        return Phrase(
            key=key.masked_fill(own[Kind.INITIAL][:, 0] & cuts[:, 0], 0),  # Any letter may count a list.
            key_length=CONTEXT - outside.sum(1),
            shape_key=(shapes * self._multipliers)[:, :WORDS_KEY].sum(1) % KEY_MODULUS,
            undecided=context.in_counter(),
            separator=context.between_sentences(),
            trailing_separators=age_of_latest(~own[Kind.SEPARATOR]),
            wordy=context.wordy,
            figures=own[Kind.LETTER].any(1) & ~own[Kind.LETTER][:, :WORDS_KEY].any(1),
            prose=prose,
            allowance=_allowance(context, recent),
            at_boundary=context.boundary[:, 0],
            item_length=context.item_length(),
            short_items=context.short_items(),
            at_pause=context.at_pause(),
            echo=context.starts_word[:, 0]
            & ((shapes == shapes[:, :1]).sum(1) > 3)
            & ~own[Kind.NUMBER].any(1),
        )


def _allowance(context: Context, recent: Tensor) -> Tensor:
    own = context.own
    space, newline = own[Kind.SPACE], own[Kind.NEWLINE]
    array = own[Kind.NUMBER].any(1) & (space | own[Kind.COMMA]).any(1)
    empty_items = (space | context.numeric).all(1) & context.after_counter.any(1)
    punctuated = context.symbols & (own[Kind.PUNCTUATION].sum(1) >= PUNCTUATED)
    blank_lines = space.all(1) & newline.any(1)
    return (
        torch.where(array, NUMBERS_ALLOWANCE, RUN_ALLOWANCE)
        .masked_fill(empty_items, EMPTY_ITEMS_ALLOWANCE)
        .masked_fill(context.wordy | punctuated, CODE_ALLOWANCE)
        .masked_fill(context.prose | blank_lines, WORDS_ALLOWANCE)
        .masked_fill(_labels_numbers(context, recent), LABELS_ALLOWANCE)
    )


def _labels_numbers(context: Context, recent: Tensor) -> Tensor:
    """Whether both vary. One label is a list of one item, and `Speaker 1: Yes` has its number again."""
    labels, words, last_digits = context.labels(), recent[:, :CONTEXT], recent[:, 2:]
    newest = age_of_latest(labels).clamp(max=CONTEXT - 1)[:, None]
    other_label = (labels & (words != words.gather(1, newest))).any(1)
    return other_label & ((labels & (last_digits == last_digits.gather(1, newest))).sum(1) == 1)


def prompt_shape_keys(shapes: NDArray[np.int64]) -> NDArray[np.int64]:
    """`Phrase.shape_key` at every position of a sequence."""
    return np.convolve(shapes, _MULTIPLIERS[:WORDS_KEY], "valid") % KEY_MODULUS
