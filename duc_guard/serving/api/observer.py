"""Judges finished replies, away from the event loop."""

import asyncio
import logging
from concurrent.futures import Future, ThreadPoolExecutor

from duc_guard.guard.gate import compile_gate
from duc_guard.serving.api.loop_log import LoopLog
from duc_guard.serving.api.metrics import Metrics
from duc_guard.serving.api.outcome import Note, Outcome, Reply, outcome_of
from duc_guard.serving.served import Served
from duc_guard.text.loops import find_loops

logger = logging.getLogger("vllm.duc_guard")


class Observer:
    """A response waits for its note alone, so the scoring has a thread of its own."""

    def __init__(self, served: Served, metrics: Metrics, loop_log: LoopLog | None) -> None:
        self._served, self._metrics, self._loop_log = served, metrics, loop_log
        self._noting, self._scoring = (ThreadPoolExecutor(1, f"duc-guard-{job}") for job in ("note", "score"))
        compile_gate(served.vocabulary)

    def observe(self, body: bytes, logged: set[int], reply: Reply) -> Future[Note]:
        """`logged` holds the prompts of this request that are in the loop log already."""
        note: Future[Note] = Future()
        note.set_running_or_notify_cancel()  # A caller that hangs up cannot cancel it.
        outcome = None
        if self._served.mix(reply.choice) is None:
            note.set_result(Note(reply.choice.mode))
        else:
            outcome = self._noting.submit(outcome_of, self._served, reply)
            outcome.add_done_callback(
                lambda done: note.set_result(
                    Note(reply.choice.mode) if done.exception() else done.result().note
                )
            )
        self._scoring.submit(self._score, reply, outcome, body, logged)
        return note

    async def settle(self) -> None:
        """Wait until the metrics hold every reply that has ended."""
        await asyncio.wrap_future(self._scoring.submit(lambda: None))

    def _score(self, reply: Reply, pending: Future[Outcome] | None, body: bytes, logged: set[int]) -> None:
        decode = self._served.tokenizer.decode
        try:
            outcome = pending.result() if pending else outcome_of(self._served, reply)
            text = decode(reply.tokens, skip_special_tokens=True)
            loops = find_loops(text)
            self._metrics.record(reply, outcome, text, loops)
            looped = loops or outcome.first_loop_tokens is not None
            if self._loop_log and looped and (prompt := hash(tuple(reply.prompt))) not in logged:
                logged.add(prompt)
                self._loop_log.add(
                    body, lambda: decode(reply.prompt, skip_special_tokens=True), reply.choice.mode
                )
        except Exception:
            logger.exception("Could not record a reply")
