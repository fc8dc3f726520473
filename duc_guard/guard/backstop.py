"""The backstop: behind an open gate, damps what the reply has already said, and ends it as a last resort."""

from typing import NamedTuple

import torch
from torch import Tensor

from duc_guard.guard.gate import Gate, Verdict
from duc_guard.guard.history import Rows
from duc_guard.guard.vocabulary import SPELLINGS, STEMS, Kind

WINDOW = 256
PRESENCE = 1.5  # Logits lost by a word that the window holds.
PER_MATCH = 2.0  # Logits lost for each token of the earlier passage that it would continue.
LONGEST_MATCH = 6
WORD_NEAR = 6  # Further from a word, repeated punctuation is a loop of its own, such as empty items.
COOLING = 2.0  # With its favourite words damped, a model that samples would draw junk from a flat tail.
END_BIAS = 1000.0  # Added, not set, so that a grammar's ban on ending stands.
END_ON_A_COPY = -12.0  # A reply that stops there has not left its loop.


class Adjustments(NamedTuple):
    tokens: Tensor  # [rows, candidates]
    loss: Tensor
    scale: Tensor  # [rows]
    end_tokens: Tensor
    end_bias: Tensor

    def rows(self, chosen: Tensor | slice) -> Adjustments:
        return Adjustments(*(part[chosen] for part in self))

    def apply_(self, logits: Tensor) -> None:
        """Subtract each token's largest loss, then scale: in place, with no vocabulary-sized buffer."""
        tokens = self.tokens.clamp(max=logits.shape[1] - 1)
        logits.scatter_reduce_(1, tokens, (logits.gather(1, tokens) - self.loss).to(logits.dtype), "amin")
        logits.mul_(self.scale[:, None].to(logits.dtype))
        logits.scatter_add_(1, self.end_tokens[:, None], self.end_bias[:, None].to(logits.dtype))


def penalties(gate: Gate, rows: Rows, verdict: Verdict) -> tuple[Tensor, Tensor]:
    """Tokens and the logits that each loses at strength 1, as two [rows, candidates] tensors."""
    vocabulary = gate.vocabulary
    recent = gate.tokens.recent(rows, WINDOW + LONGEST_MATCH).long()
    shapes = vocabulary.shapes.take(recent)
    match = torch.zeros_like(shapes[:, :WINDOW])
    for age in reversed(range(LONGEST_MATCH)):
        match = (match + 1) * (shapes[:, age + 1 : age + 1 + WINDOW] == shapes[:, age, None])

    # A loop longer than the window continues with the token that followed the phrase's last copy.
    distant = gate.tokens.recent(rows, 1, (verdict.period - 1).clamp(min=0))
    said = torch.cat([recent[:, :WINDOW], distant], 1)
    match = torch.cat([match, LONGEST_MATCH * (verdict.period[:, None] > WINDOW)], 1)

    kinds = torch.embedding(vocabulary.kinds, said)
    letter, glued = kinds[..., Kind.LETTER], kinds[..., Kind.GLUED]
    # Among words, only the choice of the next word is damped: spelling, numbering and syntax stay whole.
    syntax = ~letter & (letter[:, :WORD_NEAR].any(1, keepdim=True) | (match < LONGEST_MATCH))
    spared = verdict.wordy[:, None] & (syntax | (letter[:, :1] & glued))
    damped = ~spared & (said != vocabulary.blank)
    # Barred from a word, a model spells it in smaller pieces. Those begin other words too, so they lose less.
    presence = PRESENCE * (torch.arange(SPELLINGS + STEMS, device=said.device) < SPELLINGS)
    loss = torch.addcmul((PER_MATCH * match * damped)[..., None], damped[..., None].float(), presence)
    return torch.embedding(vocabulary.spellings, said).flatten(1), loss.flatten(1)
