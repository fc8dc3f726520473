"""The guard of one engine, as each of its processes loads it."""

from dataclasses import dataclass
from functools import cache, cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

from transformers import AutoTokenizer

from duc_guard.errors import UserError
from duc_guard.guard.folder import Guard, load_guard
from duc_guard.guard.identity import identify
from duc_guard.guard.locate import find_guard
from duc_guard.guard.manifest import Mix
from duc_guard.guard.options import Choice
from duc_guard.guard.vocabulary import Vocabulary

_CONFIG_KEY = "duc_guard"
# Only admission can write this entry of `extra_args`, since it refuses unknown `duc_` options.
STAMP = "duc_choice"


@dataclass(frozen=True)
class Served:
    guard: Guard
    tokenizer: Any

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary.of(self.tokenizer)

    def mix(self, choice: Choice | None) -> Mix | None:
        return choice and choice.mix(self.guard.manifest.modes)


def stamped_choice(sampling_params: Any) -> Choice | None:
    stamp = sampling_params and (sampling_params.extra_args or {}).get(STAMP)
    return Choice(*stamp) if stamp else None


def choose_guard(config: Any, source: str) -> Served:
    """Check the guard against the model, and record it in vLLM's config, which also keys compiled graphs."""
    model = config.model_config
    guard, folder = find_guard(
        source,
        identify(model.model, model.hf_config, _tokenizer(*_tokenizer_source(model))),
        quantised=bool(model.quantization),
        revision=model.revision,
        cache_dir=config.load_config.download_dir,
    )
    record = {"version": version("duc-guard"), "folder": str(folder or ""), "digest": guard.digest}
    config.additional_config = {**config.additional_config, _CONFIG_KEY: record}
    return load_served(config)


def is_guarded(config: Any) -> bool:
    return isinstance(config.additional_config, dict) and _CONFIG_KEY in config.additional_config


def load_served(config: Any) -> Served:
    model, record = config.model_config, config.additional_config[_CONFIG_KEY]
    tokenizer = _tokenizer(*_tokenizer_source(model))
    key = (record["folder"], record["digest"], model.model, model.tokenizer)
    if key not in _loaded:
        if record["folder"]:
            guard = load_guard(Path(record["folder"]))
        else:
            guard = Guard.uncalibrated(identify(model.model, model.hf_config, tokenizer))
        if guard.digest != record["digest"]:
            raise UserError(f"the guard in {record['folder']} changed during start-up, or differs by node")
        _loaded[key] = Served(guard, tokenizer)
    return _loaded[key]


_loaded: dict[tuple[str, ...], Served] = {}


def _tokenizer_source(model: Any) -> tuple[str, str | None, bool]:
    return model.tokenizer, model.tokenizer_revision, model.trust_remote_code


@cache
def _tokenizer(name: str, revision: str | None, trust_remote_code: bool) -> Any:
    """The tokenizer that calibration saw, which vLLM's own need not be."""
    return AutoTokenizer.from_pretrained(name, revision=revision, trust_remote_code=trust_remote_code)
