import math
import random
from types import SimpleNamespace

import pytest
import torch
from transformers import AutoTokenizer, NoRepeatNGramLogitsProcessor, RepetitionPenaltyLogitsProcessor

from duc_guard.calibration.generation import Step
from duc_guard.evaluation.rivals import PENALTIES, detected_at

VOCABULARY = 256
NEWLINE, COLON = 198, 25


def by_transformers(processor):
    return lambda prompt, reply, logits, strength: processor(strength)(
        torch.tensor([prompt + reply]), logits[None]
    )[0]


def frequency(prompt, reply, logits, strength):
    return logits - strength * torch.tensor([reply.count(token) for token in range(VOCABULARY)])


def matches(tokens, longest, breakers=()):
    """(token, distance, length of the match that it would extend) for every earlier token."""
    for index, token in enumerate(tokens):
        length = 0
        while (
            length < min(index, longest) and tokens[index - 1 - length] == tokens[-1 - length] not in breakers
        ):
            length += 1
        yield token, len(tokens) - index, length


def largest_losses(logits, losses):
    lowered = logits.clone()
    for token, loss in losses:
        lowered[token] = min(lowered[token], logits[token] - loss)
    return lowered


def dry(prompt, reply, logits, strength):
    found = matches(prompt + reply, 50, (NEWLINE, COLON))
    return largest_losses(
        logits,
        [
            (token, strength * 1.75 ** (n - 2))
            for token, _, n in found
            if n >= 2 and token not in (NEWLINE, COLON)
        ],
    )


def lz(prompt, reply, logits, strength):
    return largest_losses(
        logits,
        [
            (token, strength * (math.log2(VOCABULARY) - (math.log2(distance) + math.log2(n + 1)) / (n + 1)))
            for token, distance, n in matches(reply, 31)
            if distance <= 512
        ],
    )


def repetitive(rng, length):
    tokens = []
    while len(tokens) < length:
        tokens += rng.choices([0, 7, 8, 11, 12, NEWLINE, COLON], k=rng.randint(1, 5)) * rng.choice(
            [1, 1, 2, 9]
        )
    return tokens[:length]


@pytest.mark.parametrize(
    ("name", "reference", "strengths"),
    [
        ("repetition_penalty", by_transformers(RepetitionPenaltyLogitsProcessor), [1.1, 1.5]),
        ("no_repeat_ngram", by_transformers(NoRepeatNGramLogitsProcessor), [2, 5]),
        ("frequency_penalty", frequency, [0.1, 1.0]),
        ("dry", dry, [0.2, 0.8]),
        ("lz", lz, [0.15, 0.5]),
    ],
)
def test_a_padded_batch_of_mixed_strengths_equals_the_reference(name, reference, strengths):
    rng = random.Random(0)
    rows = [
        (repetitive(rng, rng.randint(1, 30)), repetitive(rng, length))
        for length in [0, 1, 5, 40, 90, 600] * 5
    ]
    strengths = rng.choices([0, *strengths, *strengths], k=len(rows))
    tokens = torch.nn.utils.rnn.pad_sequence([torch.tensor(p + r) for p, r in rows], True, -1, "left")
    lengths = torch.tensor([len(reply) for _, reply in rows])
    items = torch.arange(len(rows)).flip(0)
    before = torch.randn(len(rows), VOCABULARY, generator=torch.Generator().manual_seed(0))
    model = SimpleNamespace(device="cpu", tokenizer=AutoTokenizer.from_pretrained("distilbert/distilgpt2"))

    after = before.clone()
    PENALTIES[name](model, strengths[::-1]).adjust_(
        Step(items, tokens.clamp(min=0), tokens >= 0, lengths, False), after
    )

    assert not after.equal(before)
    for (prompt, reply), strength, old, new in zip(rows, strengths, before, after, strict=True):
        torch.testing.assert_close(
            new, reference(prompt, reply, old, strength) if strength else old, rtol=1e-4, atol=1e-4
        )


def test_truncation_stops_where_vllm_does():
    from vllm.sampling_params import RepetitionDetectionParams
    from vllm.v1.core.sched.utils import check_sequence_repetition

    rng, ends = random.Random(0), []
    for _ in range(60):
        reply, count = repetitive(rng, rng.randint(0, 60)), rng.choice([2, 3, 5])
        settings = RepetitionDetectionParams(min_pattern_size=4, max_pattern_size=256, min_count=count)
        stops = (end for end in range(1, len(reply) + 1) if check_sequence_repetition(reply[:end], settings))
        ends.append(next(stops, None))
        assert detected_at(reply, count) == ends[-1]
    assert None in ends and any(ends)
