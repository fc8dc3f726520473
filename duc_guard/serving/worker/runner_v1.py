"""The adapter for model runner V1, which vLLM 0.32 uses on a CPU."""

from typing import Any

import numpy as np
import torch

from duc_guard.serving.patching import around
from duc_guard.serving.worker.driver import Driver, Step


class _Slots:
    """V1 moves requests about in its batch, so they get slots of their own here."""

    def __init__(self, runner: Any, driver: Driver) -> None:
        self._runner, self._driver = runner, driver
        self._free = list(range(driver.slots))
        self._taken: dict[str, int] = {}
        self._batch: list[str] = []
        self._slots = np.zeros(0, np.int64)

    def release(self, request_id: str) -> None:
        if request_id in self._taken:
            self._free.append(self._taken.pop(request_id))
            self._batch = []

    def of(self, batch: list[str], scheduled: Any) -> Any:
        if batch != self._batch:
            # An early pipeline stage has not been sent the last token yet, so the scheduler's count decides.
            known = scheduled.scheduled_cached_reqs
            lengths = dict(zip(known.req_ids, known.num_output_tokens, strict=True))
            self._slots = np.array([self._slot(each, batch, lengths.get(each, 0)) for each in batch])
            self._batch = list(batch)
        return self._slots

    def _slot(self, request_id: str, batch: list[str], length: int) -> int:
        if request_id not in self._taken:
            if not self._free:  # A preempted request is admitted afresh when it resumes.
                self.release(next(other for other in self._taken if other not in batch))
            slot = self._taken[request_id] = self._free.pop()
            request = self._runner.requests[request_id]
            self._driver.admit(
                slot,
                request.sampling_params,
                request.prompt_token_ids or [],
                request.num_prompt_tokens,
                request.output_token_ids[: max(length - 1, 0)],
            )
        return self._taken[request_id]


def attach(runner: Any, driver: Driver) -> None:
    slots = _Slots(runner, driver)
    withheld: dict[int, torch.Generator] = {}

    @around(runner, "_update_states")
    def _(update: Any, scheduled: Any) -> Any:
        for request_id in (*scheduled.finished_req_ids, *scheduled.scheduled_cached_reqs.resumed_req_ids):
            slots.release(request_id)
        return update(scheduled)

    @around(runner, "_prepare_inputs")
    def _(prepare: Any, scheduled: Any, counts: Any) -> Any:
        prepared = prepare(scheduled, counts)
        logits_rows, batch = prepared[0], runner.input_batch
        in_batch = slots.of(batch.req_ids, scheduled)
        driver.before_forward(
            Step(
                slots=in_batch,
                starts=batch.num_computed_tokens_cpu[: len(counts)],
                counts=counts,
                first_rows=runner.query_start_loc.gpu,
                positions=runner.positions,
                tokens=runner.input_ids.gpu,
                logits_rows=logits_rows,
                logits_slots=torch.from_numpy(in_batch[runner.req_indices.np[logits_rows.numpy()]]),
            )
        )
        return prepared

    @around(runner, "_sample")
    def _(sample: Any, logits: Any, *args: Any) -> Any:
        driver.before_sampling(logits)
        # vLLM rewinds the generator of a seeded request whose prefill is unfinished, by a call that raises
        # on a CPU and stops the engine. Keeping the generator out of this step has the same effect.
        generators = runner.input_batch.generators
        unfinished = np.flatnonzero(runner.discard_request_mask.np[: runner.input_batch.num_reqs]).tolist()
        withheld.update({row: generators.pop(row) for row in unfinished if row in generators})
        return sample(logits, *args)

    @around(runner, "_bookkeeping_sync")
    def _(finish: Any, *args: Any, **kwargs: Any) -> Any:
        result = finish(*args, **kwargs)
        runner.input_batch.generators.update(withheld)
        withheld.clear()
        return result
