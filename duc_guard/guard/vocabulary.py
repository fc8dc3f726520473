"""What the gate and the backstop need to know about each token, as lookup tables."""

import zlib
from collections import defaultdict
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import regex
import torch
from torch import Tensor
from transformers.convert_slow_tokenizer import bytes_to_unicode

from duc_guard.guard.native import Records

SPELLINGS = 4  # With and without a leading space, capitalised or not.
STEMS = 3
NUMBER_DIGITS = 9  # A longer number is known by its end.
REASONING_MARKERS = (("<think>", "</think>"), ("[THINK]", "[/THINK]"), ("<seed:think>", "</seed:think>"))


class Kinds[Value](NamedTuple):
    """One value for each kind of token."""

    letter: Value
    glued: Value  # letters that continue the word before them
    number: Value
    newline: Value
    stop: Value
    marker: Value  # can follow a list counter
    comma: Value
    word: Value  # letters that read as language wherever they stand, unlike base64's
    space: Value
    code: Value
    initial: Value  # can be a list's letter
    separator: Value  # can stand between two sentences
    colon: Value
    hundreds: Value  # three digits or more
    bracket: Value  # `(`, `[`, or `]`, which is a marker too
    punctuation: Value  # symbols that draw no rule, padding or picture
    spaced: Value  # begins with a space
    numeral: Value  # can be part of a Roman or Chinese numeral
    ordinal: Value  # can end a number, as in `21st` or `第3步`
    delimiter: Value  # can end a table's cell
    listing: Value  # holds a comma among other symbols, as in `'.',`
    assigns: Value  # can follow a key
    record: Value  # can stand between two records
    opens_tag: Value
    tag: Value  # holds the bracket and the start of the name, as in `<li`
    opens_end_tag: Value
    closes_tag: Value
    escape: Value  # is all or part of the `\n` in a string
    citation: Value  # can end one, as in `[12]`
    fence: Value  # begins or ends a block of code
    name: Value  # reads as a name in code if a number is glued to it


KIND_COUNT = len(Kinds._fields)
BITS = Kinds(*(1 << kind for kind in range(KIND_COUNT)))
_PATTERNS = Kinds(
    letter=regex.compile(r"(?s)(?!\W*(?i:true|false|null|none|nan)\W*$).*\p{L}"),
    glued=regex.compile(r"[\p{Latin}\p{Cyrillic}\p{Greek}\p{M}]"),
    number=regex.compile(r"\s*\d+$"),
    newline=regex.compile(r"(?s).*\n"),
    stop=regex.compile(r" ?[\"”')]*[.!?。！？؟।][\s\"”')*]*$"),
    marker=regex.compile(r"\**[.:、．：][\s*]*$|([)）]|\]:?|\.[)-]| [-–—:])\n*$"),
    comma=regex.compile(r" ?[\"']?[,;，、；،]$"),
    word=regex.compile(r"\W+\p{L}|.*[^\P{L}\x00-\x7f]|[A-Z]?(?!(.)\1\1)[a-z]{3}"),
    space=regex.compile(r"\s+$"),
    code=regex.compile(r"(?s)\.[a-z]{2}|.*([{}\[\]=_<>|\\]|[\"']:|\n[ \t]{2}|\(\))"),
    initial=regex.compile(r"([ (\[.]?[A-Za-z]|\\n)$"),
    separator=regex.compile(r"[\s\"“”*•.!?。！？-]+$"),
    colon=regex.compile(r" ?[:：][\s*]*$"),
    hundreds=regex.compile(r"\s*\d{3,}$"),
    bracket=regex.compile(r"([ .]?[(\[]|\]:?)$"),
    spaced=regex.compile(" "),
    numeral=regex.compile(r"[ (（]?([IVX]{1,4}|[ivx]{1,4}|第|第?[一二三四五六七八九十]{1,3})$"),
    ordinal=regex.compile(r"(st|nd|rd|th|[ºª步章节条项题天])$"),
    delimiter=regex.compile(r" *[|,;\t]"),
    listing=regex.compile(r"\W*,"),
    assigns=regex.compile(r"[\"']?[:=][\"'{\[\s]*$"),
    record=regex.compile(r"(?s).*[}>]| ?-$"),
    opens_tag=regex.compile(r"(?s).*</?$"),
    tag=regex.compile(r"</?\p{L}"),
    opens_end_tag=regex.compile(r"(?s).*</$"),
    closes_tag=regex.compile(r"(?s).*>"),
    escape=regex.compile(r"(?s)(n|.*\\n?)$"),
    citation=regex.compile(r"\]"),
    fence=regex.compile(r"(?s).*``"),  # The third mark may go with the line break.
    name=regex.compile(r" ?[a-z]+$|.*_$"),
    punctuation=regex.compile(r"(?s).*[][(){}<>\"'`,;!?@$%&]"),
)
_TIMES = regex.compile(r"(?i) ?(times|copies|fois|veces|vezes|volte|mal|keer|раза?|次|遍|回|번)$")
_UP_TO_TWENTY = """zero one two three four five six seven eight nine ten
    eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen"""
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety hundred"
_NUMBER_WORDS = dict(zip(f"{_UP_TO_TWENTY} {_TENS}".split(), [*range(20), *range(20, 101, 10)], strict=True))
_INDENTATION = regex.compile(r"\s*[ \t]{2}$|\s*\t$")


def _byte_pieces(first: int, last: int) -> tuple[str, ...]:
    """How byte-level and SentencePiece vocabularies spell these bytes."""
    return tuple(
        piece for byte in range(first, last + 1) for piece in (bytes_to_unicode()[byte], f"<0x{byte:X}>")
    )


# Tokens that hold only part of a character. The lead bytes left out begin symbols and emoji.
_TRAILING_BYTES = _byte_pieces(0x80, 0xBF)
_LETTER_LEADS = _byte_pieces(0xC3, 0xE1) + _byte_pieces(0xE3, 0xED)


TOKEN = np.dtype(
    [
        ("kinds", np.int32),  # A sum of `BITS`.
        ("shape", np.int32),  # The same for a word's spellings, for all numbers, and for any indentation.
        ("spellings", np.int32, SPELLINGS + STEMS),  # Of the same word, then its beginnings.
        ("letters", np.int32),  # A hash that adds up over a word's tokens, however the word is split.
        ("value", np.int32),  # Of a number, in digits or in English.
        ("digits", np.int8),
        ("means_times", np.bool_),  # As in `20 times`.
        ("opens_reasoning", np.bool_),
        ("closes_reasoning", np.bool_),
    ],
    align=True,
)


@dataclass(frozen=True)
class Vocabulary:
    table: Records  # A row per token, then one for `blank`, which stands before a reply's start.
    reasoning: tuple[int, int] | None

    @property
    def blank(self) -> int:
        return len(self.table) - 1

    @cached_property
    def kinds(self) -> Kinds[Tensor]:
        """Whether each row of the table is of the kind."""
        return Kinds(*(torch.from_numpy(self.table["kinds"] & bit != 0) for bit in BITS))

    @classmethod
    def of(cls, tokenizer: Any) -> Self:
        size = len(tokenizer)
        # A token decoded alone may lose its leading space.
        anchor = tokenizer.encode("a", add_special_tokens=False)[-1]
        skip = len(tokenizer.decode([anchor]))
        pairs = [[anchor, token] for token in range(size)]
        texts = [text[skip:] for text in tokenizer.batch_decode(pairs, clean_up_tokenization_spaces=False)]
        pieces = tokenizer.convert_ids_to_tokens(list(range(size)))

        kinds = [_kinds(text, piece) for text, piece in zip(texts, pieces, strict=True)]
        kinds.append(_kinds("\n", "\n"))
        families: dict[str | int, list[int]] = defaultdict(list)
        for token, text in enumerate([*texts, ""]):
            families[_family(text) or token].append(token)
        shapes, spellings = [0] * len(kinds), [[0]] * len(kinds)
        by_text = {text: token for token, text in enumerate(texts)}
        for name, family in families.items():
            is_word = isinstance(name, str) and name.isalpha()
            for token in family:
                shapes[token] = family[0]
                others = [other for other in family if other != token] if is_word else []
                text = texts[token] if is_word else ""
                stems = [by_text[text[:end]] for end in range(len(text) - 1, 1, -1) if text[:end] in by_text]
                spellings[token] = _padded([token, *others], SPELLINGS, token) + _padded(stems, STEMS, token)

        ids = tokenizer.get_vocab()
        markers = [(ids[start], ids[end]) for start, end in REASONING_MARKERS if start in ids and end in ids]
        table = np.zeros(len(kinds), TOKEN)
        table["kinds"], table["shape"], table["spellings"] = np.dot(kinds, BITS), shapes, spellings
        table["letters"][:-1] = [sum(map(_letter_hash, text.lower())) for text in texts]
        table["digits"][:-1] = [min(sum(map(str.isdecimal, text)), NUMBER_DIGITS) for text in texts]
        table["value"][:-1] = [_value(text.strip()) for text in texts]
        table["means_times"][:-1] = [bool(_TIMES.match(text)) for text in texts]
        for start, end in markers[:1]:
            table["opens_reasoning"][start] = table["closes_reasoning"][end] = True
        return cls(table, next(iter(markers), None))


def _value(text: str) -> int:
    return int(text[-NUMBER_DIGITS:]) if text.isdecimal() else _NUMBER_WORDS.get(text.lower(), 0)


def _family(text: str) -> str | None:
    if _PATTERNS.number.match(text):
        return "0"
    if _INDENTATION.match(text):  # A loop that nests is indented further each time.
        return "\n " if "\n" in text else " "
    return word.lower() if (word := text.strip(" ").lstrip('"“')).isalpha() else None


@cache
def _letter_hash(character: str) -> int:
    return zlib.crc32(character.encode()) % 2**20 if character.isalpha() else 0


def _padded(tokens: list[int], length: int, filler: int) -> list[int]:
    return (tokens + [filler] * length)[:length]


def _kinds(text: str, piece: str) -> Kinds[bool]:
    kinds = Kinds(*(bool(pattern.match(text)) for pattern in _PATTERNS))
    if text.lstrip(" ").startswith("\ufffd"):
        letter = piece.removeprefix("Ġ").startswith(_LETTER_LEADS)
        return kinds._replace(glued=piece.startswith(_TRAILING_BYTES), letter=letter, word=letter)
    return kinds._replace(word=kinds.word and kinds.letter)
