"""Character classes as look-up tables, so that whole texts are folded without a Python loop."""

from functools import cache

import numpy as np
import regex
from numpy.typing import NDArray

type Codes = NDArray[np.uint32]

SPACE, DOT, COMMA, STOP = map(ord, " !,\n")
_TABLE_SIZE = 0x32400  # Past the last letter in Unicode.


def encode(text: str) -> Codes:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)


def decode(codes: Codes) -> str:
    return codes.tobytes().decode("utf-32-le", "surrogatepass")


def fold(text: str) -> Codes:
    """One code per character: a letter or digit in lower case, else STOP, DOT, COMMA or SPACE.

    Letters and digits are the codes above COMMA.
    """
    return _folding().take(encode(text), mode="clip")


def unspaced(codes: Codes) -> NDArray[np.bool_]:
    """Which codes belong to a script that is written without spaces."""
    return _unspaced().take(codes, mode="clip")


def _members(character_class: str) -> NDArray[np.bool_]:
    table = np.zeros(_TABLE_SIZE, np.bool_)
    for run in regex.finditer(f"[{character_class}]+", decode(np.arange(_TABLE_SIZE, dtype=np.uint32))):
        table[run.start() : run.end()] = True
    return table


@cache
def _folding() -> Codes:
    table = np.arange(_TABLE_SIZE, dtype=np.uint32)
    for capital in np.flatnonzero(_members(r"\p{Lu}")).tolist():
        table[capital] = ord(chr(capital).lower()[0])
    table[~_members(r"\p{L}\p{N}\p{M}")] = SPACE
    table[_members("①-⒛⓪-⓿❶-➓㉑-㉟㊱-㊿")] = SPACE  # Circled numbers only ever count items.
    table[0xFE00:0xFE10] = SPACE  # Emoji variation selectors are marks, but of no letter.
    table[encode(",;，、；،")] = COMMA
    table[encode(".!?")] = DOT
    table[encode("\n。！？؟।")] = STOP
    return table


@cache
def _unspaced() -> NDArray[np.bool_]:
    return _members(r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}")
