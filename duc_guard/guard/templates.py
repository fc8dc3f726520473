"""Follows the drought that shows once numbers are ignored: the stretch since any wording was new.

Data and arithmetic are such droughts too, so a reply is stuck only if its numbers say nothing either.
"""

from duc_guard.guard.allowances import DATA_ALLOWANCE
from duc_guard.guard.droughts import Drought
from duc_guard.guard.forms import COUNTING_ALLOWANCE, counts_without_end, repeats_records
from duc_guard.guard.history import REACH, at, distance_to, extend_key, kinds_at, token_at, tokens_since
from duc_guard.guard.native import Record, Records, native
from duc_guard.guard.tables import SHORT_CYCLE_ALLOWANCE, repeats_rows
from duc_guard.guard.vocabulary import BITS

_CUTS = BITS.newline | BITS.stop | BITS.record | BITS.citation


@native
def follow_template(table: Records, history: Record, index: int, wordy: bool) -> Drought:
    kinds, starts = kinds_at(table, history, index), kinds_at(table, history, index - 1) & _CUTS != 0
    key = 0 if starts else int(history.template_keys[at(index - 1)])
    if not kinds & (BITS.number | BITS.ordinal | BITS.space):
        key = extend_key(key, token_at(table, history, index))
    history.template_keys[at(index)] = key

    # What began in a new way stays new, which spares most tokens the search.
    is_new = not starts and history.template_droughts[at(index - 1)] == 0
    distance = REACH if is_new else distance_to(history.template_keys, index, key)
    length = tokens_since(history.template_droughts, index, distance == REACH)

    stuck = False
    if length >= SHORT_CYCLE_ALLOWANCE and kinds & BITS.newline:
        stuck = repeats_rows(table, history, index, length)
    if not stuck and length >= DATA_ALLOWANCE:
        stuck = repeats_records(table, history, index, length)
    if not stuck and length >= COUNTING_ALLOWANCE and kinds & _CUTS:
        stuck = counts_without_end(table, history, index, wordy)
    return Drought(length, distance % REACH, False, stuck)
