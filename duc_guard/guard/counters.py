"""Tells list counters from other numbers, by the kinds of the tokens around them."""

from duc_guard.guard.flags import CONTEXT, Flags, before, earlier, newest
from duc_guard.guard.native import native
from duc_guard.guard.vocabulary import Kinds

LINE_START = 8  # A counter of three digits or more ends this close to the start of its line.
COUNTER_DIGITS, NUMERAL_TOKENS, HEADING_TOKENS = 3, 4, 3


@native
def in_numerals(own: Kinds[Flags]) -> Flags:
    """Roman and Chinese numerals, and ordinals' endings. A first `I`, `V` or `X` stays a letter."""
    first, glued = own.numeral & (own.spaced | ~before(own.letter)), own.numeral & ~own.spaced
    rest = 0
    for _ in range(NUMERAL_TOKENS - 1):
        rest = glued & before(first | rest)
    numerals = (first & ~own.initial) | rest
    after_word = (own.spaced & before(own.letter)) | (before(own.space & ~own.newline) & earlier(own.letter))
    leading = own.number & ~before(own.number) & ~after_word  # `May 3rd` is a date.
    return numerals | (own.ordinal & (before(numerals) | _past_digits(before(leading), own.number)))


@native
def just_after(own: Kinds[Flags], marks: Flags) -> Flags:
    """The tokens that hold what follows these marks. Large vocabularies join a mark to its line break."""
    joined = own.newline & ~own.space
    return (marks & joined) | before(marks & ~joined)


@native
def counter_marks(own: Kinds[Flags], inline_list: bool) -> tuple[Flags, Flags]:
    """The tokens that can end a counter, and those that follow a number with which a line begins.

    A bracket ends one in `[12]`, but not in `x[12]` or `[09:30]`. A dash does only at the start of a line,
    or after its first word, as in `Day 12 -`. Nothing does after a name such as `x12` or `PORT_12`,
    except for a label that begins a line at the margin, such as `Q12`. A full stop within a sentence ends one
    in `1. Leek 2. Leek`, but not in `It is 2. It is 3.`
    """
    opens = own.bracket & ~own.marker & ~before(own.letter)
    margin = own.newline | ((opens | own.separator) & before(own.newline))
    inner_margin = _inner_margins(own)
    heading = own.letter & before(margin)
    name = (own.name | (own.letter & ((own.spaced & before(own.space)) | ~heading))) & ~inner_margin
    for _ in range(HEADING_TOKENS - 1):
        heading |= own.glued & before(heading)
    in_brackets = _past_digits(before(opens), own.number)
    first_on_line = _past_digits(before(margin), own.number)
    headed = _past_digits(before(heading | (own.space & before(heading))), own.number)
    named = _past_digits(before(name) & own.number & ~own.spaced, own.number)
    ends = own.marker & (~own.bracket | in_brackets) & ~named & (~own.spaced | first_on_line | headed)
    if not inline_list:
        text, space = (own.letter | own.code) & ~(own.newline | inner_margin), own.space & ~own.newline
        in_sentence = _past_digits(before(text | (space & before(text))) & own.number, own.number)
        ends &= ~(own.stop & in_sentence & ~headed)
    return ends, first_on_line & before(own.number)


@native
def _inner_margins(own: Kinds[Flags]) -> Flags:
    """Where the reader sees a line begin, as in `<p>1.`, `> 1.` or a JSON string."""
    in_tag = own.opens_tag | own.tag
    in_tag = before(in_tag | before(in_tag) | earlier(in_tag))
    return (own.closes_tag & ~own.spaced & (in_tag | before(own.newline))) | escaped_breaks(own)


@native
def escaped_breaks(own: Kinds[Flags]) -> Flags:
    return own.escape & own.letter & (own.code | before(own.escape & ~own.letter))


@native
def _past_digits(starts: Flags, number: Flags) -> Flags:
    follows = starts
    for _ in range(COUNTER_DIGITS):
        follows = starts | before(follows & number)
    return follows


@native
def may_start_item(own: Kinds[Flags], starts_word: Flags, leading: Flags, indented: bool) -> Flags:
    """The less sure a number is to be a counter, the less may follow it."""
    after_stop, after_colon = just_after(own, own.stop), just_after(own, own.colon)
    attached = ~own.spaced & (own.number | after_stop)  # as in `1.5` and `1.txt`
    words = after_stop | starts_word
    if indented:
        leading &= ~after_colon  # A mapping's keys are content.
    else:
        opener = (own.separator & ~own.space) | (own.punctuation & after_colon)
        for age in range(LINE_START):
            words |= opener & (own.newline & newest(CONTEXT)) >> age
    return (leading & ~attached) | (words & ~continues(own))


@native
def continues(own: Kinds[Flags]) -> Flags:
    return own.number | own.glued  # as in `1.5` and `self.x`
