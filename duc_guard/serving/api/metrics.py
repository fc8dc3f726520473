"""The `ducguard_` metrics. Their labels are bounded and hold nothing that a caller wrote."""

from collections.abc import Sequence
from importlib.metadata import version

from prometheus_client import Counter, Gauge, Histogram

from duc_guard.guard.folder import Guard
from duc_guard.guard.manifest import MODES
from duc_guard.serving.api.admission import HOLDOUT
from duc_guard.serving.api.outcome import Outcome, Reply
from duc_guard.text.loops import Loop, reaches_end
from duc_guard.text.repeats import repeat_score

FINISH_REASONS = ("stop", "length", "abort", "other")
_SCORE_BUCKETS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 1.0)
_ESCAPE_BUCKETS = (1, 2, 4, 8, 16, 32, 64, 128, 256)
_COUNTERS = {
    "looped_replies": "Replies whose text ends in a loop.",
    "loops_seen": "Replies in which the gate opened, or would have if they were guarded.",
    "loops_escaped": "Replies in which a loop was seen, and whose text does not end in one.",
    "loops_unescaped": "Replies in which a loop was seen, and whose text ends in one.",
    "generated_tokens": "Tokens in replies.",
    "loop_tokens": "Tokens in loops, by the loops' share of each reply's characters.",
    "edited_tokens": "Tokens chosen under an edit or the backstop.",
    "ended_replies": "Replies that the backstop ended.",
}


class Metrics:
    def __init__(self, model: str, guard: Guard) -> None:
        self._model = model
        labels = ("model", "mode")
        self._counters = {name: Counter(f"ducguard_{name}", text, labels) for name, text in _COUNTERS.items()}
        self._replies = Counter("ducguard_replies", "Replies, one per choice.", (*labels, "finish_reason"))
        self._scores = Histogram(
            "ducguard_repeat_score", "Share of a reply's words that recur.", labels, buckets=_SCORE_BUCKETS
        )
        self._escapes = Histogram(
            "ducguard_tokens_to_escape",
            "Tokens from the gate's first opening to that loop's end, in replies that escaped.",
            labels,
            buckets=_ESCAPE_BUCKETS,
        )
        self.rejected = Counter(
            "ducguard_rejected_requests", "Requests refused for their guard options.", ["model"]
        ).labels(model)
        for mode in (*MODES, HOLDOUT):  # A series that starts at zero shows its first increase.
            for metric in (*self._counters.values(), self._scores, self._escapes):
                metric.labels(model, mode)
            for reason in FINISH_REASONS:
                self._replies.labels(model, mode, reason)

        info = {
            "model": model,
            "guard": guard.manifest.model.name if guard.edits else "none",
            "digest": guard.digest,
            "kind": "calibrated" if guard.edits else "backstop_only",
            "version": version("duc-guard"),
        }
        Gauge("ducguard_info", "The loaded guard.", list(info), multiprocess_mode="max").labels(**info).set(1)

    def record(self, reply: Reply, outcome: Outcome, text: str, loops: list[Loop]) -> None:
        labels = (self._model, reply.choice.mode)
        looped = reaches_end(loops, len(text.rstrip()))
        seen = outcome.first_loop_tokens is not None
        counts = {
            "looped_replies": looped,
            "loops_seen": seen,
            "loops_escaped": seen and not looped,
            "loops_unescaped": seen and looped,
            "generated_tokens": len(reply.tokens),
            "loop_tokens": round(len(reply.tokens) * _share(loops, text)),
            "edited_tokens": outcome.note.edited_tokens,
            "ended_replies": outcome.note.ended,
        }
        for name, count in counts.items():
            if count:
                self._counters[name].labels(*labels).inc(count)
        if reply.tokens:
            self._scores.labels(*labels).observe(repeat_score(text))
        if outcome.first_loop_tokens is not None and not looped:
            self._escapes.labels(*labels).observe(outcome.first_loop_tokens)
        reason = reply.finish_reason if reply.finish_reason in FINISH_REASONS else "other"
        self._replies.labels(*labels, reason).inc()


def _share(loops: Sequence[Loop], text: str) -> float:
    return sum(loop.end - loop.start for loop in loops) / max(len(text), 1)
