"""vLLM's offline `LLM`, guarded."""

import os
from typing import Any

from vllm import LLM

from duc_guard.serving.api.outcome import Note, Reply, outcome_of
from duc_guard.serving.served import load_served
from duc_guard.serving.settings import Settings
from duc_guard.serving.startup import switch_on


class GuardedLLM(LLM):  # type: ignore[misc]
    """Takes `LLM`'s arguments, and `guard`, `default_mode` and the other settings of `duc-guard serve`."""

    def __init__(self, model: str, **arguments: Any) -> None:
        given = {name: arguments.pop(name) for name in Settings.model_fields if name in arguments}
        if isinstance(given.get("guard"), os.PathLike):
            given["guard"] = os.fspath(given["guard"])
        settings = Settings.read(**given)
        before = {name: os.environ.get(name) for name in settings.environment()}
        try:
            switch_on(settings)
            super().__init__(model, **arguments)
        finally:  # A plain `LLM` that is made later stays plain.
            for name, value in before.items():
                if value is None:
                    del os.environ[name]
                else:
                    os.environ[name] = value

    def notes(self, output: Any) -> list[Note]:
        """What the guard did to each completion of a `RequestOutput`."""
        served, prompt = load_served(self.llm_engine.vllm_config), output.prompt_token_ids
        replies = (Reply(one.duc_choice, prompt, one.token_ids, one.finish_reason) for one in output.outputs)
        return [outcome_of(served, reply).note for reply in replies]
