import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from duc_guard.guard.native import entry
from duc_guard.guard.spans import NUMBER_MODULUS, read_numbers
from duc_guard.guard.vocabulary import NUMBER_DIGITS

compiled = entry(read_numbers)
separators = st.sampled_from([" ", ", ", "\n", " and ", "-", "x", "     "])


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.lists(st.tuples(separators, st.integers(0, 10**30)), max_size=8))
def test_numbers_are_read_whole_however_they_are_split(base, chat, parts):
    for language in (base, chat):
        tokens = np.array(language.encode("".join(f"{gap}{number}" for gap, number in parts)), np.int64)
        numbers = compiled(language.vocabulary.table, tokens)
        assert numbers.values.tolist() == [number % NUMBER_MODULUS for _, number in parts]
        digits = [len(str(number)[:NUMBER_DIGITS]) for _, number in parts]
        assert numbers.digits.clip(max=NUMBER_DIGITS).tolist() == digits


def test_a_frame_is_what_stands_before_a_number_whatever_the_spaces(language):
    tokens = np.array(language.encode("0 kg 7 kg   12345 cm 8 kg 9"), np.int64)
    _, first, wider, other, again = compiled(language.vocabulary.table, tokens).frames
    assert first == wider == again != other
