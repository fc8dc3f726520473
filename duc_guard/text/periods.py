"""Finds where a string repeats exactly, in time linear in its length."""

from collections.abc import Iterator

MIN_COPIES = 3
MAX_PERIOD = 10_240
_CANDIDATES_PER_PROBE = 8


def periodic_runs(text: str, min_repeated: int) -> Iterator[tuple[int, int, int]]:
    """(start, end, period) of runs of three or more copies with `min_repeated` characters after the first.

    Every such run holds a probe that recurs one period later. A longer period means a longer run, so
    each band of periods is probed more sparsely than the one before.
    """
    covered: list[tuple[int, int]] = []
    for shortest, longest in ((1, 128), (128, 1024), (1024, MAX_PERIOD)):
        repeated = max(min_repeated, 2 * shortest)
        if len(text) < shortest + repeated:
            return
        gaps = zip(
            [0, *(end for _, end in covered)], [*(start for start, _ in covered), len(text)], strict=True
        )
        runs = list(_band(text, list(gaps), shortest, longest, repeated))
        covered = sorted(covered + [(start, end) for start, end, _ in runs if end - start > 8 * longest])
        yield from runs


def _band(
    text: str, gaps: list[tuple[int, int]], shortest: int, longest: int, repeated: int
) -> Iterator[tuple[int, int, int]]:
    size = max(1, repeated * 2 // 5)
    stride = repeated - size + 1
    reach = longest + size
    find = text.find
    done = 0
    for gap_start, gap_end in gaps:
        for at in range(gap_start, min(gap_end, len(text) - size), stride):
            if at < done or (again := find(text[at : at + size], at + shortest, at + reach)) < 0:
                continue
            for _ in range(_CANDIDATES_PER_PROBE):
                unit = text[at:again]
                if text.startswith(unit, again) or text.endswith(unit, 0, at):
                    period = again - at
                    start, end = at - _agreement(text, at, again, -1), again + _agreement(text, at, again, 1)
                    if end - start - period >= max(repeated, (MIN_COPIES - 1) * period):
                        yield start, end, (unit + unit).find(unit, 1)
                        done = end - size
                        break
                if (again := find(text[at : at + size], again + 1, at + reach)) < 0:
                    break


def _agreement(text: str, left: int, right: int, direction: int) -> int:
    """For how many characters the text is the same from `left` and from `right`, forwards or backwards."""
    limit = len(text) - right if direction > 0 else left
    length, step, growing = 0, 8, True
    while step:
        offset = length if direction > 0 else -length - step
        if length + step <= limit and text.startswith(
            text[left + offset : left + offset + step], right + offset
        ):
            length += step
        else:
            growing = False
        step = step * 2 if growing else step // 2
    return length
