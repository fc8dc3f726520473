"""A request's options, and what the operator lets them be."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from duc_guard.errors import UserError
from duc_guard.guard.manifest import MODES, Mix, Mode

PREFIX, MODE_OPTION, STRENGTH_OPTION = "duc_", "duc_guard", "duc_strength"
MAX_STRENGTH = 4.0
_QUOTED_CHARACTERS = 40


class OptionError(UserError):
    def __init__(self, option: str, problem: str) -> None:
        self.option = ascii(option[:_QUOTED_CHARACTERS])[1:-1]
        super().__init__(f"{self.option} {problem}")


class Choice(NamedTuple):
    mode: str
    strength: float = 1.0

    def mix(self, modes: Mapping[Any, Mix]) -> Mix | None:
        """None for a reply that is left alone."""
        mix = modes.get(self.mode)
        return mix.scaled(self.strength) if mix and self.strength else None


def own_options(arguments: Mapping[Any, Any] | None) -> dict[str, Any]:
    """The entries that are addressed to the guard, misspelt ones included."""
    return {
        name: value
        for name, value in (arguments or {}).items()
        if isinstance(name, str) and name.lower().startswith((PREFIX, "duc-"))
    }


@dataclass(frozen=True)
class Policy:
    modes: Mapping[Mode, Mix]  # The guard's.
    default_mode: Mode = "on"
    allowed_modes: tuple[Mode, ...] = MODES
    max_strength: float = MAX_STRENGTH

    def __post_init__(self) -> None:
        if self.default_mode not in ("off", *self.modes):
            raise UserError(f"the default mode cannot be {self.default_mode}, which this guard lacks")

    @property
    def usable_modes(self) -> list[Mode]:
        allowed = {self.default_mode, *self.allowed_modes} & {"off", *self.modes}
        return [mode for mode in MODES if mode in allowed]

    def choose(self, options: Mapping[str, Any]) -> Choice:
        for name in options.keys() - {MODE_OPTION, STRENGTH_OPTION}:
            raise OptionError(name, f"is not an option; the options are {MODE_OPTION} and {STRENGTH_OPTION}")
        mode = self._mode(options.get(MODE_OPTION, self.default_mode))
        return Choice(mode, self._strength(options[STRENGTH_OPTION]) if STRENGTH_OPTION in options else 1.0)

    def _mode(self, value: Any) -> str:
        mode = value.strip().lower() if isinstance(value, str) else None
        if mode is not None and mode in self.usable_modes:
            return mode
        if mode not in MODES:
            reason = "is not a mode"
        elif mode not in ("off", *self.modes):
            reason = "is a mode that this guard lacks"
        else:
            reason = "is not allowed here" + " (it needs --allow-induce)" * (mode == "induce")
        usable = ", ".join(self.usable_modes)
        raise OptionError(MODE_OPTION, f"must be one of {usable}: {value!a:.{_QUOTED_CHARACTERS}} {reason}")

    def _strength(self, value: Any) -> float:
        # A caller who may not switch the guard off may not fade it out either.
        least = 0 if "off" in self.usable_modes else min(1, self.max_strength)
        if type(value) not in (int, float) or not least <= value <= self.max_strength:
            raise OptionError(STRENGTH_OPTION, f"must be a number from {least:g} to {self.max_strength:g}")
        return float(value)
