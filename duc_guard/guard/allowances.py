"""How many tokens of drought the gate allows, by what the text is.

Outside prose, the tokens cannot tell a loop from wanted repetition, so the allowances are generous.
"""

from duc_guard.guard.context import Context
from duc_guard.guard.flags import CONTEXT, Flags, before, count, holds, latest, newest, some
from duc_guard.guard.native import Integers, native
from duc_guard.guard.vocabulary import Kinds

WORDS_ALLOWANCE = 24  # prose, lists and blank lines
CODE_ALLOWANCE = 56  # code, JSON, tables and other indented text
EMPTY_ITEMS_ALLOWANCE = 96  # bare counters
RUN_ALLOWANCE = 160  # base64, digits, padding, rules, dot leaders and emoji
NUMBERS_ALLOWANCE = 384  # arrays and matrices of anything but words, and tags with no text
DATA_ALLOWANCE = 768  # rows and records under an index, numbers with labels, and draws from labels

PUNCTUATED = 4  # With no words about, so many commas make an array, and so many brackets or quotes code.
TRAILING_BYTES = CONTEXT * 3 // 4  # Where an emoji takes four tokens, a banner of them is long.


@native
def allowance(own: Kinds[Flags], context: Context, recent: Integers, fenced: bool) -> int:
    if _labels_numbers(_labels(own, context), before(own.colon), recent):
        return DATA_ALLOWANCE
    if _is_bare_markup(own):
        return NUMBERS_ALLOWANCE
    blank_lines = not some(~own.space) and count(own.newline) > 1  # After one, it is deep indentation.
    if context.prose or blank_lines:
        return CODE_ALLOWANCE if fenced else WORDS_ALLOWANCE
    if context.symbols and (count(own.listing) >= PUNCTUATED or count(own.glued) >= TRAILING_BYTES):
        return NUMBERS_ALLOWANCE
    if context.wordy or (context.symbols and count(own.punctuation) >= PUNCTUATED):
        return CODE_ALLOWANCE
    if not some(~(own.space | own.newline | context.numeric)) and some(context.after_counter):
        return EMPTY_ITEMS_ALLOWANCE
    return NUMBERS_ALLOWANCE if some(own.number) and some(own.space | own.comma) else RUN_ALLOWANCE


@native
def _labels(own: Kinds[Flags], context: Context) -> Flags:
    """The first tokens of the short labels in lines such as `7: odd` or `May 3 - Monday`."""
    assigned = context.after_marker & before(own.colon | own.spaced)
    ends = own.newline | (own.escape & own.code) | own.opens_tag | own.tag
    return assigned & own.letter & (ends << 1 | ends << 2)


@native
def _labels_numbers(labelled: Flags, after_colon: Flags, recent: Integers) -> bool:
    """Whether the numbers vary, unlike those of `Speaker 1: Yes`. After a dash, the labels must too."""
    first, varied = latest(labelled), False
    for age in range(first + 1, CONTEXT):
        if holds(labelled, age):
            if recent[age + 2] == recent[first + 2]:
                return False
            varied |= recent[age] != recent[first] or holds(after_colon, age)
    return varied


@native
def _is_bare_markup(own: Kinds[Flags]) -> bool:
    """Whether there are elements with no text in them, such as the cells of a board."""
    if not (some(own.opens_end_tag) and some(own.closes_tag)):
        return False
    opens = own.opens_tag | own.tag
    after_tag = before_tag = 0  # The tokens outside tags, as seen from each side.
    for _ in range(CONTEXT):
        after_tag = before((own.closes_tag | after_tag) & ~opens)
        before_tag = ((opens | before_tag) & ~own.closes_tag & newest(CONTEXT)) << 1
    return not some(own.letter & ~own.tag & (after_tag | before_tag))
