"""vLLM's GPU worker, guarded."""

from vllm.v1.worker import gpu_worker

from duc_guard.serving.worker.guarding import Guarding


class Worker(Guarding, gpu_worker.Worker):  # type: ignore[misc]
    pass
