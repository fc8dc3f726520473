"""One flag for each of the latest tokens, as the bits of an integer. The lowest is the newest token's."""

from duc_guard.guard.native import native

CONTEXT = 32  # Tokens that a phrase can depend on. The functions that sum flags up read no others.

type Flags = int


@native
def before(flags: Flags) -> Flags:
    """For each token, the flag of the token before it."""
    return flags >> 1


@native
def earlier(flags: Flags) -> Flags:
    return flags >> 2


@native
def newest(count: int) -> Flags:
    return (1 << count) - 1


@native
def holds(flags: Flags, age: int) -> bool:
    return flags >> age & 1 == 1


@native
def now(flags: Flags) -> bool:
    return flags & 1 == 1


@native
def some(flags: Flags) -> bool:
    return flags & newest(CONTEXT) != 0


@native
def count(flags: Flags) -> int:
    flags, found = flags & newest(CONTEXT), 0
    while flags:
        flags, found = flags & (flags - 1), found + 1
    return found


@native
def latest(flags: Flags) -> int:
    """The age of the newest token that is flagged, or `CONTEXT`."""
    return count(~flags & (flags - 1))
