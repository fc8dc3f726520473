"""vLLM's CPU worker, guarded. Importing it replaces parts of torch, so it has a module to itself."""

from vllm.v1.worker.cpu_worker import CPUWorker

from duc_guard.serving.worker.guarding import Guarding


class Worker(Guarding, CPUWorker):  # type: ignore[misc]
    pass
