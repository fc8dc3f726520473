"""Finds the names that give JSON, YAML and HTML their structure, and which every record has to repeat."""

import numpy as np
from numpy.typing import NDArray

from duc_guard.guard.native import Integers, native
from duc_guard.guard.vocabulary import BITS

VALUE_NEAR = 64  # With no other word this near, the names are the loop.
_IN_NAME = BITS.letter | BITS.name | BITS.number


@native
def field_names(kinds: Integers) -> NDArray[np.bool_]:
    """Which tokens, newest first, spell a tag or a key that may come again. A record holds a key once."""
    names, has_value, earlier_record = np.zeros(len(kinds), np.bool_), False, False
    last = 0
    while last < len(kinds) - 1:
        first = _first_of_name(kinds, last)
        before, own, after = kinds[first + 1], kinds[first], kinds[last - 1] if last else 0
        earlier_record |= after & BITS.record != 0
        if own & BITS.letter:
            is_tag = before & BITS.opens_tag != 0 or own & BITS.tag != 0
            if is_tag or _is_key(before, own, after):
                for age in range(last, first + 1):
                    names[age] = is_tag or earlier_record
            else:
                has_value |= 0 < last < VALUE_NEAR  # The newest word may yet become a key.
        last = first + 1
    return names if has_value else np.zeros(len(kinds), np.bool_)


@native
def _first_of_name(kinds: Integers, last: int) -> int:
    """The age of the token that begins a name such as `zip_code2`."""
    for age in range(last, len(kinds) - 2):
        if kinds[age] & BITS.spaced or not (kinds[age] & _IN_NAME and kinds[age + 1] & _IN_NAME):
            return age
    return len(kinds) - 2


@native
def _is_key(before: int, own: int, after: int) -> bool:
    """Unless it is quoted, a key is in lower case: `Leek:` heads an item of a list."""
    bare = own & BITS.name != 0 and not (before & BITS.letter and after & BITS.colon)
    return after & BITS.assigns != 0 and (bare or before & BITS.punctuation != 0)
