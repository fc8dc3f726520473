"""What a text says once case, spacing, punctuation and list counters are set aside."""

import re

import numpy as np

from duc_guard.text.characters import COMMA, SPACE, STOP, decode, fold

LAST_DIGIT = ord("9")

# At a line's start: "3.", "(c)", "iv.", "三、", "3rd:", "Step 3:", "Q3.", "| 3 |", "3," or one cut off.
_LINE_COUNTER = re.compile(
    r"""\n[ \t>*#(（\[/"-]{0,12}+(
        (?:\d{1,6}(?:\.\d{1,3}){0,3}|[A-Za-z]|[ivx]{2,7}|[IVX]{2,7}|[一二三四五六七八九十]{1,3})\*{0,2}
            (?:(?:\.[)-]|[.)\]])(?![^\s*])|[、．）]|\.(?=[^\x00-\x7f]))
        | \d{1,3}(?:st|nd|rd|th|[ºª])[:.)]
        | (?:第[\d一二三四五六七八九十]{1,3}[步章节条项题天]|步骤\d{1,3})[:：]
        | (?:[^\W\d_a-z][^\W\d_A-Z]{0,11}+(?:\ [A-Za-z]{2,12}+)?\ \#?
            | (?<!\t)(?<!\ \ )[A-Z][a-z]{0,11})  # An indented "Field3:" is code.
            \d{1,4}\*{0,2}(?:\ ?:|[)：]|\ [-–—](?=\ [A-Z]))
        | [A-Z]\d{1,3}\.(?=\ )
        | \|\ *\d{1,3}\ *\|
        | \d{1,3}[,;\t]  # Before two cells of words, since one is a label.
            (?="?(?:[^\W\d][^\n,;\t]{0,200}+(?:[,;\t]"?[^\W\d]|[,;\t]?"?\Z)|\Z))
        | \d{1,6}\Z
    )""",
    re.VERBOSE,
)
_HIDDEN_BREAK = re.compile(r"\\n|<(?:p|li|br|h\d)>")  # In a JSON string, or in HTML.
_INLINE_COUNTER = re.compile(r" \(?(\d{1,4})(?:[.)] (?=\S)|: (?=[A-Z])|[.):]? ?\Z)")
_INLINE_COUNTERS_NEEDED = 4
_HEADING_WORD = re.compile(r"[.!?] [A-Z][a-z]{1,11}\Z")  # as in "Stir. Step 2: Stir."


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
        begins_word = np.ones(len(self.offsets) + 1, np.bool_)
        begins_word[1:-1] = self.offsets[1:] - self.offsets[:-1] > 1
        self.word_bounds = begins_word.nonzero()[0]

    def span(self, first: int, stop: int) -> tuple[int, int]:
        """Where `letters[first:stop]` stands. The last letter takes what follows it along."""
        end = len(self.text) if stop == len(self.letters) else self.offsets.item(stop - 1) + 1
        return self.offsets.item(first), end

    def letters_before(self, offset: int) -> int:
        return int(self.offsets.searchsorted(offset))

    def next_word(self, letter: int) -> int:
        """The first letter from `letter` on that begins a word, or the end."""
        return int(self.word_bounds.item(self.word_bounds.searchsorted(letter)))

    def wordless(self, longer_than: int) -> list[tuple[int, int]]:
        """Spans of the text with no letters, though they may have digits."""
        edges = np.concatenate(([-1], (self.folded > LAST_DIGIT).nonzero()[0], [len(self.text)]))
        wide = (edges[1:] - edges[:-1] > longer_than).nonzero()[0].tolist()
        return [(edges.item(gap) + 1, edges.item(gap + 1)) for gap in wide]


def _counters(text: str) -> list[tuple[int, int]]:
    lines = _HIDDEN_BREAK.sub(lambda match: "\n".rjust(len(match[0])), text)
    spans = [(match.start(1) - 1, match.end() - 1) for match in _LINE_COUNTER.finditer("\n" + lines)]
    # Within a line, "2." is a counter only in sequence or after punctuation. "It is 2. It is 3." has none.
    inline = list(_INLINE_COUNTER.finditer(" " + text))
    if len(inline) < _INLINE_COUNTERS_NEEDED:
        return spans
    expected = 2 if spans else None
    on_lines = spans[::-1]
    for match in inline:
        start, number = match.start(), int(match[1])
        while on_lines and on_lines[-1][0] < start:  # A list of lines may go on within one.
            first, end = on_lines.pop()
            if (digits := text[first : end - 1]).isdecimal():
                expected = int(digits) + 1
        cut_off = match.end() > len(text) and str(expected).startswith(match[1])
        if (
            number == expected
            or (match[0].endswith(": ") and _HEADING_WORD.search(text, max(0, start - 15), start - 1))
            or cut_off
            or text[max(0, start - 2) : start].strip() in ("", ":", ",", ";", ".")
        ):
            spans.append((start, match.end(1)))
            expected = number + 1
    return sorted(spans)
