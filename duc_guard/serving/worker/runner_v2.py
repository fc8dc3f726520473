"""The adapter for model runner V2."""

from typing import Any

from duc_guard.serving.patching import around
from duc_guard.serving.worker.driver import Driver, Step


def attach(runner: Any, driver: Driver) -> None:
    @around(runner.model_state, "add_request")
    def _(add: Any, slot: int, request: Any) -> None:
        add(slot, request)
        # A resumed request comes with its reply so far as part of its prefill.
        judged = request.prefill_token_ids[request.prompt_len : -1]
        driver.admit(
            slot, request.sampling_params, request.prompt_token_ids or [], request.prompt_len, judged
        )

    @around(runner.model_state, "preprocess_state")  # Dummy batches do not come this way.
    def _(preprocess: Any, batch: Any, *args: Any, **kwargs: Any) -> None:
        preprocess(batch, *args, **kwargs)
        driver.before_forward(
            Step(
                slots=batch.idx_mapping_np,
                starts=batch.num_computed_tokens_np,
                counts=batch.num_scheduled_tokens,
                first_rows=batch.query_start_loc,
                positions=batch.positions,
                tokens=batch.input_ids,
                logits_rows=batch.logits_indices,
                logits_slots=batch.expanded_idx_mapping,
            )
        )

    for sampler in filter(None, (runner.sampler, getattr(runner, "rejection_sampler", None))):
        # Python looks `__call__` up on the class, so this sampler gets a class to itself.
        sampler.__class__ = type(type(sampler).__name__, (type(sampler),), {})

        @around(type(sampler), "__call__")
        def _(sample: Any, sampler: Any, logits: Any, batch: Any, *args: Any, **kwargs: Any) -> Any:
            driver.before_sampling(logits, batch.logits_indices)
            return sample(sampler, logits, batch, *args, **kwargs)
