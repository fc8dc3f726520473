"""Every request passes vLLM's input and output processors, whichever way it came in."""

import random
from functools import cache
from typing import Any

from vllm.exceptions import VLLMValidationError
from vllm.v1.engine.input_processor import InputProcessor
from vllm.v1.engine.output_processor import RequestState

from duc_guard.guard.options import MODE_OPTION, Choice, OptionError, own_options
from duc_guard.serving.api.exchange import current_exchange
from duc_guard.serving.api.outcome import Reply
from duc_guard.serving.patching import around
from duc_guard.serving.served import STAMP, is_guarded, load_served, stamped_choice
from duc_guard.serving.settings import Settings

HOLDOUT = "holdout"


class Admission:
    def __init__(self, config: Any) -> None:
        settings = Settings.read()
        self._policy = settings.policy(load_served(config).guard.manifest)
        self._holdout = settings.holdout
        self._random = random.Random()  # vLLM seeds the global one.

    def stamp(self, request: Any) -> None:
        """Replace the request's options by what they resolve to, which is all that the engine reads."""
        params, exchange = request.sampling_params, current_exchange.get()
        options = (exchange.header_options if exchange else {}) | own_options(params.extra_args)
        choice = self._policy.choose(options)
        if request.resumable:  # Its replies turn into its prompt, which is never edited.
            if options and choice.mode != "off":
                raise OptionError(MODE_OPTION, "must be off with streaming input")
            return
        if exchange and exchange.beam_search and params.max_tokens == 1:
            return
        if not options and self._random.random() < self._holdout:
            choice = Choice(HOLDOUT)
        others = {name: value for name, value in (params.extra_args or {}).items() if name not in options}
        params.extra_args = {**others, STAMP: list(choice)}


@cache
def install() -> None:
    @around(InputProcessor, "__init__")
    def _(initialise: Any, processor: Any, config: Any, *args: Any, **kwargs: Any) -> None:
        initialise(processor, config, *args, **kwargs)
        processor.duc_admission = Admission(config) if is_guarded(config) else None

    @around(InputProcessor, "process_inputs")
    def _(process: Any, processor: Any, *args: Any, **kwargs: Any) -> Any:
        request = process(processor, *args, **kwargs)
        admission = getattr(processor, "duc_admission", None)
        if admission and request.sampling_params:
            try:
                admission.stamp(request)
            except OptionError as error:
                raise VLLMValidationError(str(error), parameter=error.option) from None
        return request

    @around(RequestState, "from_new_request")
    def _(create: Any, *, request: Any, **kwargs: Any) -> Any:
        state = create(request=request, **kwargs)
        state.duc_choice = stamped_choice(request.sampling_params)
        state.duc_exchange = exchange = current_exchange.get()
        if exchange and state.duc_choice:
            exchange.notes[_place(state)] = None
        return state

    @around(RequestState, "_new_completion_output")
    def _(create: Any, state: Any, *args: Any, **kwargs: Any) -> Any:
        completion = create(state, *args, **kwargs)
        if completion.finish_reason and (choice := getattr(state, "duc_choice", None)):
            completion.duc_choice = choice
            if exchange := state.duc_exchange:
                tokens = list(state.detokenizer.output_token_ids)
                reply = Reply(choice, state.prompt_token_ids or [], tokens, completion.finish_reason)
                exchange.notes[_place(state)] = exchange.observe(reply)
                exchange.unsent += 1
        return completion


def _place(state: Any) -> tuple[int, str, int]:
    """Sorts as the choices do: the ids of one request's prompts differ by a number at the end."""
    return len(state.external_req_id), state.external_req_id, state.request_index
