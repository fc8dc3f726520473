"""Finds the counters, sentences and list items among the tokens before a row, from their kinds alone."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import pad

from duc_guard.guard.history import age_of_latest
from duc_guard.guard.vocabulary import Kind

CONTEXT = 32  # Tokens that a row's phrase can depend on.
COUNTER_TOKENS = 12  # As in `1.2.1.15.`, with a token for each digit.
LINE_START = 8  # A counter of three digits or more ends this close to the start of its line.
COUNTER_DIGITS = 3
WORD_NEARBY = 24
LIST_COMMAS, LIST_LINES = 5, 3  # So many in a sentence, or in the context, make it a list.


class Context:
    """Flags are [rows] for the text as a whole or the newest token, and otherwise [rows, CONTEXT]."""

    def __init__(self, kinds: Tensor) -> None:
        """`kinds` is [rows, CONTEXT + 2, kinds], newest first."""
        own, before, earlier = (kinds[:, age : age + CONTEXT].unbind(2) for age in range(3))
        self.own, self._before, self._earlier = own, before, earlier
        letter, number, newline = own[Kind.LETTER], own[Kind.NUMBER], own[Kind.NEWLINE]
        self.starts_word = letter & ~own[Kind.GLUED]
        self._continues = number | own[Kind.GLUED]  # as in `1.5` and `self.x`

        after_text = before[Kind.LETTER] | before[Kind.NUMBER]
        self.wordy = (own[Kind.WORD] | (letter & ~after_text))[:, :WORD_NEARBY].any(1)
        self.symbols = ~(letter | number).any(1)
        in_margin = before[Kind.NEWLINE] | (before[Kind.SPACE] & earlier[Kind.SPACE])
        indented = own[Kind.SPACE] & ~newline & in_margin
        self.prose = self.wordy & ((own[Kind.CODE] | indented).sum(1) <= 1)

        # A number that ends a sentence and its line is a result, and no counter.
        line_has_words = age_of_latest(letter) <= age_of_latest(before[Kind.NEWLINE])
        result = line_has_words[:, None] & newline & (own[Kind.STOP] | before[Kind.STOP])
        markers, first_on_line = _markers(kinds.unbind(2))
        self._marker = markers[:, :CONTEXT] & ~result
        self._after_marker = markers[:, 1:-1] & (earlier[Kind.NUMBER] | earlier[Kind.INITIAL])
        self._after_result = self._after_marker & result
        self._gap = self._after_marker & own[Kind.SPACE] & ~newline
        self.after_counter = self._item_starts(first_on_line[:, 1:-1], indented.any(1, keepdim=True))
        self.numeric = number | (self._marker & before[Kind.NUMBER])

        after_figure = before[Kind.HUNDREDS] | (before[Kind.NUMBER] & ~own[Kind.MARKER])
        after_initial = before[Kind.INITIAL] & (before[Kind.SPACED] | ~earlier[Kind.LETTER])  # as in `U.S.`
        after_word = before[Kind.LETTER] & ~after_initial
        self.boundary = newline | (own[Kind.STOP] & (after_word | after_figure))
        self._comma = own[Kind.COMMA] & before[Kind.LETTER]
        this_sentence = self.boundary.cumsum(1) == self.boundary[:, :1]
        self._comma_list = (self._comma & this_sentence).sum(1) >= LIST_COMMAS

    def _item_starts(self, first_on_line: Tensor, indented: Tensor) -> Tensor:
        """The tokens after a counter. The less sure a number is to be one, the less may follow it."""
        own, before = self.own, self._before
        mapping = indented & before[Kind.COLON]  # Its keys are content.
        attached = ~own[Kind.SPACED] & (own[Kind.NUMBER] | before[Kind.STOP])  # as in `1.5` and `1.txt`
        anything = first_on_line & self.wordy[:, None] & ~mapping & ~attached
        near_margin = pad(own[Kind.NEWLINE], (0, LINE_START - 1)).unfold(1, LINE_START, 1).any(2)
        opener = (own[Kind.SEPARATOR] & ~own[Kind.SPACE]) | (own[Kind.PUNCTUATION] & before[Kind.COLON])
        words = ~self._continues & (before[Kind.STOP] | self.starts_word | (opener & near_margin & ~indented))
        return (self._after_marker & (anything | words)) | (_before(self._gap) & self.starts_word)

    def cuts(self) -> Tensor:
        """The tokens that begin a line, a sentence or a list item."""
        own, before, earlier = self.own, self._before, self._earlier
        after_item = before[Kind.COMMA] & earlier[Kind.LETTER] & self.starts_word
        after_clause = before[Kind.NEWLINE] | (before[Kind.STOP] & ~self._continues) | after_item
        after_opener = before[Kind.SEPARATOR] & earlier[Kind.SEPARATOR] & own[Kind.LETTER]
        among_words = (self.wordy[:, None] & after_clause) | (self.prose[:, None] & after_opener)
        return (self.after_counter | among_words) & ~self._after_result

    def in_counter(self) -> Tensor:
        """Whether the token is part of what may turn out to be a list counter."""
        own = self.own
        large = own[Kind.HUNDREDS][:, 1:3].any(1) | own[Kind.NUMBER][:, 1:4].all(1)
        ends_sentence = own[Kind.STOP][:, 0] & large & ~own[Kind.NEWLINE][:, 1:LINE_START].any(1)
        lettering = (self._marker & self._before[Kind.INITIAL] & self._earlier[Kind.NEWLINE])[:, 0]
        bracketed = own[Kind.INITIAL][:, :2] & own[Kind.BRACKET][:, 1:3] & own[Kind.NEWLINE][:, 2:4]
        lettering = lettering | bracketed[:, 0] | (bracketed[:, 1] & self._marker[:, 0])
        counting = self.numeric[:, 0] & ~self.numeric[:, :COUNTER_TOKENS].all(1) & ~ends_sentence
        return lettering | counting | (self._gap & ~self.after_counter)[:, 0]

    def between_sentences(self) -> Tensor:
        """Whether the token only adds to what separates two sentences of prose, or ends `Example 5:`."""
        adds = self.own[Kind.SEPARATOR] & self._before[Kind.SEPARATOR] & ~self._after_result
        headings = self.own[Kind.NEWLINE] & self._before[Kind.COLON] & self._after_marker
        # Where headings stand close, as in a blank form or a `switch`, their numbers are the content.
        return self.prose & (adds[:, 0] | (headings[:, 0] & ~headings[:, 1:].any(1)))

    def item_length(self) -> Tensor:
        """Of the line, sentence or list item that the token ends, or 0."""
        ends = self.boundary | (self._comma & self._comma_list[:, None])
        return (ends[:, 0] & ~ends[:, 1] & ~self.own[Kind.SPACE][:, 1]) * (age_of_latest(ends[:, 1:]) + 1)

    def short_items(self) -> Tensor:
        lines = (self.own[Kind.NEWLINE] & ~self._before[Kind.SPACE]).sum(1)
        return self._comma_list | (lines >= LIST_LINES)

    def labels(self) -> Tensor:
        """The first tokens of the short labels in lines such as `7: odd` or `May 3 - Monday`."""
        assigned = self._after_marker & (self._before[Kind.COLON] | self._before[Kind.SPACED])
        later = pad(self.own[Kind.NEWLINE], (2, 0))
        return assigned & self.own[Kind.LETTER] & (later[:, 1:-1] | later[:, :-2])

    def at_pause(self) -> Tensor:
        """Whether the token ends a clause or an item, or the text has none: a good place to turn."""
        pause = self.boundary | self._comma | (self.prose[:, None] & self.own[Kind.STOP])
        return pause[:, 0] | ~pause.any(1)


def in_numerals(kinds: Tensor) -> Tensor:
    """The tokens to read as digits. A first `I`, `V` or `X` stays a letter, which can count a list too."""
    columns = kinds.unbind(2)
    numeral, spaced = columns[Kind.NUMERAL], columns[Kind.SPACED]
    first, glued = numeral & (spaced | ~_before(columns[Kind.LETTER])), numeral & ~spaced
    second = glued & _before(first)
    return (first & ~columns[Kind.INITIAL]) | second | (glued & _before(second))


def _markers(kinds: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """The tokens that can end a counter, and those that follow a number with which a line begins.

    A bracket ends one in `[12]`, but not in `x[12]` or `[09:30]`. A dash does only at the start of a line,
    or after its first word, as in `Day 12 -`. Nothing does after a name such as `x12` or `PORT_12`,
    except for a label that begins a line at the margin, such as `Q12`.
    """
    marker, bracket, newline = kinds[Kind.MARKER], kinds[Kind.BRACKET], kinds[Kind.NEWLINE]
    letter, spaced = kinds[Kind.LETTER], kinds[Kind.SPACED]
    opens = bracket & ~marker & ~_before(letter)
    margin = newline | ((opens | kinds[Kind.SEPARATOR]) & _before(newline))
    heading = letter & _before(margin)
    leads = _before(torch.stack([opens, margin, heading | (kinds[Kind.SPACE] & _before(heading))]))
    indented = spaced & _before(kinds[Kind.SPACE])
    name = kinds[Kind.NAME] | (letter & (indented | ~heading))
    in_name = _before(name) & kinds[Kind.NUMBER] & ~spaced
    follows = starts = torch.cat([leads, in_name[None]])
    for _ in range(COUNTER_DIGITS):
        follows = starts | _before(follows & kinds[Kind.NUMBER])
    in_brackets, first_on_line, headed, named = follows
    ends = marker & (~bracket | in_brackets) & ~named & (~spaced | first_on_line | headed)
    return ends, first_on_line & _before(kinds[Kind.NUMBER])


def _before(flags: Tensor) -> Tensor:
    """For each token, the flag of the token before it."""
    return pad(flags[..., 1:], (0, 1))
