"""Which measure of repetition best tells the paper's repeat patterns from the text that they were made of."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice, product
from typing import Any, TypedDict

import numpy as np

from duc_guard.errors import UserError
from duc_guard.text.loops import find_loops
from duc_guard.text.patterns import paragraph_repetition, token_repetition
from duc_guard.text.repeats import normalised_entropy, repeat_score, self_bleu

STARTS, GROUPS = range(0, 141, 10), (1, 2, 5)  # The paper's N and M.
SHORTEST, LONGEST = 155, 200  # Tokens of a source text, which must outlast the last start.
SOURCES = 100
METRICS: dict[str, Callable[[str], float]] = {
    **{f"{n}-gram rate": partial(repeat_score, n=n) for n in range(1, 6)},
    **{f"{n}-gram entropy": partial(normalised_entropy, n=n) for n in range(1, 6)},
    "Self-BLEU": self_bleu,
}


class Separation(TypedDict):
    original: float
    curves: dict[str, list[float]]  # By M: the mean at each N.
    token_gap: float
    paragraph_gap: float
    token_auc: float
    paragraph_auc: float


class MetricStudy(TypedDict):
    sources: int
    metrics: dict[str, Separation]
    chosen: str


def auc(higher: Any, lower: Any) -> float:
    """The chance that a value of `higher` exceeds one of `lower`, with ties as halves."""
    return float(np.sign(np.subtract.outer(np.ravel(higher), lower)).mean() + 1) / 2


def study_metrics(texts: Sequence[str], tokenizer: Any) -> MetricStudy:
    """A token pattern is as long as its source, since every metric drifts with length."""
    encoded = (tokenizer.encode(text, add_special_tokens=False, verbose=False)[:LONGEST] for text in texts)
    long = (tokens for tokens in encoded if len(tokens) >= SHORTEST)
    sources = list(islice((tokens for tokens in long if not find_loops(tokenizer.decode(tokens))), SOURCES))
    if len(sources) < 2:
        raise UserError(f"the metric study needs two texts of {SHORTEST} tokens with no loop; give --corpus")
    originals = [tokenizer.decode(tokens) for tokens in sources]
    patterns = [
        tokenizer.decode(token_repetition(tokens, start, group, len(tokens)))
        for group, start, tokens in product(GROUPS, STARTS, sources)
    ]
    metrics = {}
    for name, metric in METRICS.items():
        sign = -1 if "entropy" in name else 1
        plain = np.array([metric(text) for text in originals])
        tokens = np.array([metric(text) for text in patterns]).reshape(len(GROUPS), len(STARTS), -1)
        paragraphs = np.array([metric(paragraph_repetition(text)) for text in originals])
        metrics[name] = Separation(
            original=float(plain.mean()),
            curves=dict(zip(map(str, GROUPS), tokens.mean(2).tolist(), strict=True)),
            token_gap=sign * float(tokens.mean() - plain.mean()),
            paragraph_gap=sign * float(paragraphs.mean() - plain.mean()),
            token_auc=auc(sign * tokens, sign * plain),
            paragraph_auc=auc(sign * paragraphs, sign * plain),
        )
    chosen = max(metrics, key=lambda name: metrics[name]["token_auc"] + metrics[name]["paragraph_auc"])
    return MetricStudy(sources=len(sources), metrics=metrics, chosen=chosen)
