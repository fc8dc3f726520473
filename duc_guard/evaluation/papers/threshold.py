"""The ρ study: which repeat score best parts texts labelled as repeating from the rest."""

from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path
from typing import TypedDict

from duc_guard.errors import UserError
from duc_guard.text.intervals import Estimate, share
from duc_guard.text.readers import read_replies
from duc_guard.text.repeats import repeat_score

THRESHOLDS = [step / 20 for step in range(1, 20)]
LABELS = {"yes": True, "true": True, "1": True, "no": False, "false": False, "0": False}
type Labelled = Sequence[tuple[str, bool]]


class Point(TypedDict):
    threshold: float
    caught: Estimate
    false_alarms: Estimate


class ThresholdStudy(TypedDict):
    points: list[Point]
    best: float


def read_labelled(path: Path) -> Labelled:
    """Records with a `text`, and a `label` of yes or no."""
    texts, labels = (list(read_replies(path, field)) for field in ("text", "label"))
    for text, label in zip_longest(texts, labels):
        if not text or not label or text.line != label.line:
            line = min(record.line for record in (text, label) if record)
            raise UserError(f"{path}, line {line}: a record needs both a text and a label")
    labelled = []
    for text, label in zip(texts, labels, strict=True):
        if (word := "".join(label.pieces).strip().lower()) not in LABELS:
            raise UserError(f"{path}, line {label.line}: a label is yes or no, not {word[:20]!r}")
        labelled.append(("".join(text.pieces), LABELS[word]))
    if len({label for _, label in labelled}) < 2:
        raise UserError(f"{path} needs texts labelled yes and texts labelled no")
    return labelled


def study_threshold(labelled: Labelled) -> ThresholdStudy | None:
    """The best has the widest gap between texts caught and false alarms. None if all labels are the same."""
    yes, no = ([repeat_score(text) for text, label in labelled if label == side] for side in (True, False))
    if not yes or not no:
        return None
    points = [
        Point(
            threshold=threshold,
            caught=share(score >= threshold for score in yes),
            false_alarms=share(score >= threshold for score in no),
        )
        for threshold in THRESHOLDS
    ]
    best = max(points, key=lambda point: point["caught"].value - point["false_alarms"].value)
    return ThresholdStudy(points=points, best=best["threshold"])
