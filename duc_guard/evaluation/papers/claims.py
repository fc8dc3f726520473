"""Each paper's claims beside what was measured, and whether they agree."""

from collections.abc import Iterator
from math import hypot
from statistics import fmean
from typing import NamedTuple

from duc_guard.evaluation.papers import published
from duc_guard.evaluation.papers.copying import Copying
from duc_guard.evaluation.papers.repeat_curse import POOLED, RepeatCurse

TOLERANCE = 0.1  # On scores from 0 to 1.


class Claim(NamedTuple):
    subject: str
    paper: str
    ours: str
    verdict: str


def _claim(subject: str, paper: object, ours: object, agrees: bool) -> Claim:
    return Claim(subject, str(paper), str(ours), "agrees" if agrees else "disagrees")


def repeat_curse_claims(found: RepeatCurse, model: str) -> Iterator[Claim]:
    metrics, theirs = found["metrics"], published.table_one(model)
    yield _claim("Best metric", published.METRIC, metrics["chosen"], metrics["chosen"] == published.METRIC)
    for family, paper in published.PARAGRAPH_GAPS.items():
        gap = max(
            each["paragraph_gap"]
            for name, each in metrics["metrics"].items()
            if name.endswith(family.removeprefix("n"))
        )
        yield _claim(
            f"Widest paragraph gap, {family}", f"{paper:.2f}", f"{gap:.2f}", abs(gap - paper) < TOLERANCE
        )

    contributions = found["attribution"]
    top = sorted(sorted(range(1, len(contributions) + 1), key=lambda layer: -contributions[layer - 1])[:2])
    yield _claim(
        "Top two layers", " and ".join(map(str, theirs)), " and ".join(map(str, top)), top == list(theirs)
    )
    if study := found["threshold"]:
        best = study["best"]
        yield _claim("Best ρ", published.THRESHOLD, best, abs(best - published.THRESHOLD) < TOLERANCE)

    if not found["tables"]:
        yield _claim("Repetition features", "exist", "none found", False)
        return
    rows = [row for table in theirs.values() for row in table.values()]
    for condition, subject in (
        ("repetition", "all repetition features activated"),
        ("common", "as many common features activated"),
        ("deactivated", "all repetition features deactivated"),
    ):
        paper = fmean(row[condition][-1] - row["original"][0] for row in rows)
        for layer, table in found["tables"].items():
            edited, original = table[POOLED][condition][-1], table[POOLED]["original"][0]
            change = edited.value - original.value
            margin = hypot(edited.high - edited.low, original.high - original.low) / 2
            ours = f"{change:+.2f} ± {margin:.2f}"
            claim = Claim(f"Score change, layer {layer}, {subject}", f"{paper:+.2f}", ours, "")
            yield claim._replace(verdict=change_verdict(change, margin, paper, control=condition == "common"))


def change_verdict(change: float, margin: float, paper: float, control: bool) -> str:
    """A control should do as little as the paper's. An effect must also be told from none."""
    if abs(change - paper) > margin:
        return "agrees, and is larger" if not control and change / paper > 1 else "disagrees"
    return "agrees" if control or abs(change) > margin else "too few replies to tell"


def copying_claims(found: Copying) -> Iterator[Claim]:
    confirmed = found["confirmed"]
    gain = confirmed["probe subspace"].value - confirmed["broken"].value
    yield _claim(
        "Copying restored by the swap",
        "; ".join(
            f"{100 * gain:+.0f} points at layer {layer} of {name}"
            for name, (layer, gain) in published.SWAP_GAINS.items()
        ),
        f"{100 * gain:+.0f} points at layer {found['best_layer']}, rank {found['best_rank']}",
        gain >= min(gain for _, gain in published.SWAP_GAINS.values()),
    )
    best = {name: max(map(max, each["cells"])) - each["baseline"] for name, each in found["maps"].items()}
    if len(best) > 1:
        ours = "; ".join(f"{name.lower()} {100 * gain:+.0f}" for name, gain in best.items())
        paper = "fails in Llama-2-7b, and strengthens in Llama-3-8b"
        yield Claim("The swap on multi-token words, best cells", paper, ours, "the paper's models differ")
