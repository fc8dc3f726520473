"""The operator's settings. They travel in the environment, which each of vLLM's processes inherits."""

import os
from pathlib import Path
from typing import Any, Self

from pydantic import Field, ValidationError, field_validator

from duc_guard.errors import UserError
from duc_guard.guard.manifest import MODES, Manifest, Mode, Record
from duc_guard.guard.options import MAX_STRENGTH, Policy

SWITCH = "DUC_GUARD"


class Settings(Record):
    guard: str = Field(default="auto", min_length=1)
    default_mode: Mode = "on"
    allowed_modes: tuple[Mode, ...] = MODES
    max_strength: float = Field(default=MAX_STRENGTH, gt=0, le=100)
    allow_induce: bool = False
    holdout: float = Field(default=0, ge=0, le=1)
    loop_log: Path | None = None
    loop_log_mb: float = Field(default=16, gt=0)

    @field_validator("default_mode", mode="before")
    @classmethod
    def _any_case(cls, mode: Any) -> Any:
        return mode.strip().lower() if isinstance(mode, str) else mode

    @field_validator("allowed_modes", mode="before")
    @classmethod
    def _listed(cls, modes: Any) -> Any:
        return modes.lower().replace(",", " ").split() if isinstance(modes, str) else modes

    @classmethod
    def read(cls, **given: Any) -> Self:
        """Values that are not given come from the environment."""
        values = {name: value for name in cls.model_fields if (value := os.environ.get(_variable(name)))}
        values |= {name: value for name, value in given.items() if value is not None}
        try:
            settings = cls.model_validate(values)
        except ValidationError as error:
            problem = error.errors()[0]
            name = str(problem["loc"][0])
            raise UserError(f"--{name.replace('_', '-')} ({_variable(name)}): {problem['msg']}") from None
        if settings.default_mode == "induce" and not settings.allow_induce:
            raise UserError("the default mode induce needs --allow-induce")
        return settings

    def environment(self) -> dict[str, str]:
        values = self.model_dump(exclude_none=True) | {"allowed_modes": ",".join(self.allowed_modes) + ","}
        return {_variable(name): str(value) for name, value in values.items()}

    def policy(self, manifest: Manifest) -> Policy:
        allowed = tuple(mode for mode in self.allowed_modes if mode != "induce" or self.allow_induce)
        return Policy(manifest.modes, self.default_mode, allowed, self.max_strength)


def _variable(name: str) -> str:
    return SWITCH if name == "guard" else f"{SWITCH}_{name.upper()}"
