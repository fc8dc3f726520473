"""What the gate and the backstop need to know about each token, as lookup tables."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any, Self

import regex
import torch
from torch import Tensor
from transformers.convert_slow_tokenizer import bytes_to_unicode

SPELLINGS = 4  # With and without a leading space, capitalised or not.
STEMS = 3
REASONING_MARKERS = (("<think>", "</think>"), ("[THINK]", "[/THINK]"), ("<seed:think>", "</seed:think>"))


class Kind:
    """Columns of `Vocabulary.kinds`. Not an enum, by which torch.compile cannot index."""

    LETTER = 0
    GLUED = 1  # letters that continue the word before them
    NUMBER = 2
    NEWLINE = 3
    STOP = 4
    MARKER = 5  # can follow a list counter
    COMMA = 6
    WORD = 7  # letters that read as language wherever they stand, unlike base64's
    SPACE = 8
    CODE = 9
    INITIAL = 10  # can be a list's letter
    SEPARATOR = 11  # can stand between two sentences
    COLON = 12
    HUNDREDS = 13  # three digits or more
    BRACKET = 14  # `(`, `[`, or `]`, which is a marker too
    PUNCTUATION = 15  # symbols that draw no rule, padding or picture
    SPACED = 16  # begins with a space
    NUMERAL = 17  # can be part of a Roman or Chinese numeral
    NAME = 18  # reads as a name in code if a number is glued to it
    COUNT = 19


_PATTERNS = {
    Kind.LETTER: regex.compile(r"(?s)(?!\W*(?i:true|false|null|none|nan)\W*$).*\p{L}"),
    Kind.GLUED: regex.compile(r"[\p{Latin}\p{Cyrillic}\p{Greek}\p{M}]"),
    Kind.NUMBER: regex.compile(r"\s*\d+$"),
    Kind.NEWLINE: regex.compile(r"(?s).*\n"),
    Kind.STOP: regex.compile(r" ?[\"”')]*[.!?。！？][\s\"”')*]*$"),
    Kind.MARKER: regex.compile(r"\**[.:、．：][\s*]*$|([)）]|\]:?| [-–—])$"),
    Kind.COMMA: regex.compile(r" ?[\"']?[,;，、；]$"),
    Kind.WORD: regex.compile(r"\W+\p{L}|.*[^\P{L}\x00-\x7f]|[A-Z]?(?!(.)\1\1)[a-z]{3}"),
    Kind.SPACE: regex.compile(r"\s+$"),
    Kind.CODE: regex.compile(r"(?s).*([{}\[\]=_<>|\\]|[\"']:|\n[ \t]{2}|\(\))"),
    Kind.INITIAL: regex.compile(r" ?[A-Za-z]$"),
    Kind.SEPARATOR: regex.compile(r"[\s\"“”*•.!?。！？-]+$"),
    Kind.COLON: regex.compile(r"[:：][\s*]*$"),
    Kind.HUNDREDS: regex.compile(r"\s*\d{3,}$"),
    Kind.BRACKET: regex.compile(r"([ .]?[(\[]|\]:?)$"),
    Kind.SPACED: regex.compile(" "),
    Kind.NUMERAL: regex.compile(r" ?([IVX]{1,4}|[ivx]{1,4}|[一二三四五六七八九十]{1,3})$"),
    Kind.NAME: regex.compile(r" ?[a-z]+$|.*_$"),
    Kind.PUNCTUATION: regex.compile(r"(?s).*[][(){}<>\"'`,;!?@$%&]"),
}
_INDENTATION = regex.compile(r"\s*[ \t]{2}$|\s*\t$")


def _byte_pieces(first: int, last: int) -> tuple[str, ...]:
    """How byte-level and SentencePiece vocabularies spell these bytes."""
    return tuple(
        piece for byte in range(first, last + 1) for piece in (bytes_to_unicode()[byte], f"<0x{byte:X}>")
    )


# Tokens that hold only part of a character. The lead bytes left out begin symbols and emoji.
_TRAILING_BYTES = _byte_pieces(0x80, 0xBF)
_LETTER_LEADS = _byte_pieces(0xC3, 0xE1) + _byte_pieces(0xE3, 0xED)


@dataclass(frozen=True)
class Vocabulary:
    """Each table has one row per token, then one for `blank`, which stands before a reply's start."""

    kinds: Tensor
    shapes: Tensor  # One id for all spellings of a word, one for all numbers, and one for any indentation.
    spellings: Tensor  # `SPELLINGS` tokens of the same word, then `STEMS` that spell it in smaller pieces.
    reasoning: tuple[int, int] | None

    @property
    def blank(self) -> int:
        return len(self.kinds) - 1

    def to(self, device: torch.device | str) -> Self:
        tables = {name: getattr(self, name).to(device) for name in ("kinds", "shapes", "spellings")}
        return replace(self, **tables)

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
        return cls(
            torch.tensor(kinds), torch.tensor(shapes), torch.tensor(spellings), next(iter(markers), None)
        )


def _family(text: str) -> str | None:
    if _PATTERNS[Kind.NUMBER].match(text):
        return "0"
    if _INDENTATION.match(text):  # A loop that nests is indented further each time.
        return "\n " if "\n" in text else " "
    return word.lower() if (word := text.strip(" ")).isalpha() else None


def _padded(tokens: list[int], length: int, filler: int) -> list[int]:
    return (tokens + [filler] * length)[:length]


def _kinds(text: str, piece: str) -> list[bool]:
    kinds = [bool(_PATTERNS[kind].match(text)) for kind in range(Kind.COUNT)]
    if text.lstrip(" ").startswith("\ufffd"):
        kinds[Kind.GLUED] = piece.startswith(_TRAILING_BYTES)
        kinds[Kind.LETTER] = kinds[Kind.WORD] = piece.removeprefix("Ġ").startswith(_LETTER_LEADS)
    kinds[Kind.WORD] &= kinds[Kind.LETTER]
    return kinds
