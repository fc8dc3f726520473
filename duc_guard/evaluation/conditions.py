"""What can be compared, and the plan of one evaluation."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

GUARD_MODES = ("on", "deactivate", "steer", "probe", "backstop")
ABLATIONS = (*GUARD_MODES[1:], "random_features", "paper_zeroing", "gated_dry")
SWEEPS: dict[str, tuple[float, ...]] = {
    "repetition_penalty": (1.05, 1.15, 1.3),
    "frequency_penalty": (0.1, 0.3, 1.0),
    "no_repeat_ngram": (16.0, 6.0, 3.0),
    "dry": (0.2, 0.8, 2.0),
    "lz": (0.05, 0.15, 0.3),
    "repetition_detection": (5.0, 3.0, 2.0),
}
GATED_DRY_STRENGTH = 0.8
NAMES = ("off", "off_again", "on", *ABLATIONS, *SWEEPS)
DEFAULT_NAMES = tuple(name for name in NAMES if name not in ("off_again", "random_features"))
GROUPS = {
    "all": NAMES,
    "rivals": tuple(SWEEPS),
    "ablations": tuple(name for name in ABLATIONS if name in DEFAULT_NAMES),
}
LONG_NAMES = ("off", "off_again", "on", "repetition_detection")


class Condition(NamedTuple):
    name: str
    strength: float = 0  # Rivals alone have one.

    def __str__(self) -> str:
        return f"{self.name} {self.strength:g}" if self.strength else self.name


OFF, ON = Condition("off"), Condition("on")


@dataclass(frozen=True)
class Plan:
    names: tuple[str, ...] = DEFAULT_NAMES
    temperatures: tuple[float, ...] = (0.0, 0.6)
    tokens: int = 256
    long_tokens: int = 1000
    long_prompts: int = 16
    sweep_prompts: int = 24
    tasks: int = 4  # Of each kind.
    fluency_replies: int = 16
    escape_replies: int = 48
    seed: int = 0
    served: tuple[str, ...] = GUARD_MODES
    limits: Mapping[str, int] = field(default_factory=dict)
    strengths: Mapping[str, tuple[float, ...]] = field(default_factory=lambda: SWEEPS)
