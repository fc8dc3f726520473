"""Generates through a running server, with the official OpenAI client."""

import os
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import openai
import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

from duc_guard.calibration.model import LanguageModel
from duc_guard.calibration.stages import source_digest
from duc_guard.errors import UserError
from duc_guard.evaluation.cases import Job, Reply
from duc_guard.evaluation.conditions import GUARD_MODES
from duc_guard.guard.identity import identify
from duc_guard.guard.manifest import ModelIdentity

TIMEOUT_SECONDS = 3600
# Overrides the sampling defaults that a server takes from its model.
PLAIN_SAMPLING = {"top_p": 1.0, "top_k": -1, "min_p": 0.0, "repetition_penalty": 1.0}
_DIGEST = re.compile(r'^ducguard_info\{.*\bdigest="(\w+)"', re.MULTILINE)


class Server:
    name = "server"

    def __init__(self, url: str, concurrency: int) -> None:
        if not re.match(r"https?://[^/]", url, re.IGNORECASE):
            raise UserError(f"--server must be a URL such as http://localhost:8000, not {url!r}")
        root, self._concurrency = url.rstrip("/").removesuffix("/v1"), concurrency
        self._client = openai.OpenAI(
            base_url=f"{root}/v1", api_key=os.environ.get("VLLM_API_KEY") or "none", timeout=TIMEOUT_SECONDS
        )
        with _explained():
            metrics = self._client.get(f"{root}/metrics", cast_to=str)
            if not (found := _DIGEST.search(metrics)):
                raise UserError("the server is not guarded: its /metrics has no ducguard_info")
            served = self._client.models.list().data[0]
        self.guard_digest: str = found[1]
        self.model_name: str = getattr(served, "root", served.id)
        self._served_name = served.id

    def key(self, name: str) -> Any:
        return [self.model_name, [self.guard_digest, source_digest("guard")] if name in GUARD_MODES else None]

    def run(self, jobs: list[Job]) -> Iterator[tuple[Job, Reply]]:
        pool = ThreadPoolExecutor(self._concurrency)
        try:
            # Long replies go first, so that the server's batch stays full to the end.
            longest_first = sorted(jobs, key=lambda job: -job.case.max_tokens)
            for done in as_completed([pool.submit(self._complete, job) for job in longest_first]):
                yield done.result()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _complete(self, job: Job) -> tuple[Job, Reply]:
        """The prompt goes as tokens, so that both backends answer the very same one."""
        case, name = job.case, job.condition.name
        options = {"duc_guard": name if name in GUARD_MODES else "off"}
        with _explained():
            choice: Any = self._client.completions.create(
                model=self._served_name,
                prompt=list(case.prompt),
                max_tokens=case.max_tokens,
                temperature=case.temperature,
                seed=case.seed,
                extra_body=PLAIN_SAMPLING | {"return_token_ids": True, "vllm_xargs": options},
            ).choices[0]
        return job, Reply(choice.token_ids, choice.duc_guard["ended"])


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except openai.AuthenticationError:
        raise UserError("the server wants an API key; set VLLM_API_KEY") from None
    except openai.APIError as error:
        raise UserError(f"a request to the server failed: {error.message!a:.300}") from None


class Unloaded(LanguageModel):
    """A served model's tokenizer and configuration, without its weights."""

    @classmethod
    def describe(cls, name: str) -> Unloaded:
        try:
            tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
            config = AutoConfig.from_pretrained(name, trust_remote_code=False)
        except OSError, ValueError:
            raise UserError(f"cannot load the tokenizer of {name!r}; name a copy with --tokenizer") from None
        with torch.device("meta"):
            return cls(name, AutoModelForCausalLM.from_config(config), tokenizer)

    @cached_property
    def identity(self) -> ModelIdentity:
        return identify(self.name, self.network.config, self.tokenizer)

    @property
    def device(self) -> torch.device:
        return torch.device("cpu")
