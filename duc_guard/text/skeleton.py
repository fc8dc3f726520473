"""What a text says once case, spacing, punctuation and list counters are set aside."""

import re

import numpy as np

from duc_guard.text.characters import COMMA, SPACE, STOP, decode, fold

# "3.", "(c)", "iv.", "Step 3:", "| 3 |" or a number cut off by the end, at the start of a line.
_LINE_COUNTER = re.compile(
    r"""\n[ \t>*#(\[-]{0,12}+(
        (?:\d{1,6}(?:\.\d{1,3}){0,3}|[A-Za-z]|[ivx]{2,6}|[IVX]{2,6}) (?:[.)\]](?![^\s*])|[、．）]|\.(?=[^\x00-\x7f]))
        | [A-Z][a-z]{0,11}\ ?\d{1,4}[:)]
        | \|\ *\d{1,3}\ *\|
        | \d{1,6}\Z
    )""",
    re.VERBOSE,
)
_INLINE_COUNTER = re.compile(r" \(?(\d{1,4})[.)](?: (?=\S)|\Z)")
_INLINE_COUNTERS_NEEDED = 4


class Skeleton:
    """`letters` are the text's letters and digits, and `offsets` says where each one stands."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.folded = fold(text)
        self.counters = _counters(text)
        for start, end in self.counters:
            self.folded[start:end] = SPACE
            self.folded[start] = STOP
        self.offsets = (self.folded > COMMA).nonzero()[0]
        self.codes = self.folded.take(self.offsets)
        self.letters = decode(self.codes)

    def span(self, first: int, stop: int) -> tuple[int, int]:
        """Where `letters[first:stop]` stands. The last letter takes what follows it along."""
        end = len(self.text) if stop == len(self.letters) else self.offsets.item(stop - 1) + 1
        return self.offsets.item(first), end

    def word_starts(self, first: int, stop: int) -> list[int]:
        """Indices in `letters[first:stop]` that begin a word."""
        offsets = self.offsets[first:stop]
        starts: list[int] = (
            np.flatnonzero((self.folded[offsets - 1] <= COMMA) | (offsets == 0)) + first
        ).tolist()
        return starts


def _counters(text: str) -> list[tuple[int, int]]:
    spans = [(match.start(1) - 1, match.end() - 1) for match in _LINE_COUNTER.finditer("\n" + text)]
    # Within a line, "2." is a counter only where it goes on from an earlier counter. "It is 2. It is 3." is not.
    inline = list(_INLINE_COUNTER.finditer(" " + text))
    if len(inline) < _INLINE_COUNTERS_NEEDED:
        return spans
    expected = None
    for match in inline:
        start, number = match.start(), int(match[1])
        if number == expected or text[max(0, start - 2) : start].strip() in ("", ":", ",", ";", "."):
            spans.append((start, match.end(1)))
            expected = number + 1
        elif expected is None and number == 2 and spans:
            spans.append((start, match.end(1)))
            expected = 3
    return sorted(spans)
