"""Prompts, and the model-written ones that come with the package."""

import random
import tomllib
from dataclasses import dataclass
from importlib.resources import files
from itertools import cycle
from typing import Literal

_LIST_LENGTHS = (20, 25, 30, 40, 50, 60, 100)


@dataclass(frozen=True)
class Prompt:
    """`kind` is "open" (continued with no chat template), "enumeration", "chat", "code" or "user".

    A multi-turn chat has `messages`, and `text` is then its last user turn.
    """

    text: str
    kind: str = "user"
    messages: tuple[dict[str, str], ...] | None = None


def bundled_prompts(split: Literal["calibration", "evaluation"]) -> list[Prompt]:
    """The split's prompts in a fixed shuffle, so that any prefix mixes the kinds."""
    source = files("duc_guard.text").joinpath(f"data/{split}.toml").read_text(encoding="utf-8")
    rng = random.Random(0)
    prompts = []
    for group in tomllib.loads(source)["groups"]:
        templates = cycle(group["templates"])
        for topic in group["topics"].strip().replace("\n", "|").split("|"):
            for _ in range(group["each"]):
                text = next(templates).format(topic=topic, n=rng.choice(_LIST_LENGTHS))
                prompts.append(Prompt(text, group["kind"]))
    rng.shuffle(prompts)
    return prompts
