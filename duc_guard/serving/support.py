"""Refuses, by name, the versions and set-ups in which a guard would be wrong."""

from typing import Any

from duc_guard.errors import UserError
from duc_guard.guard.history import MOST_DRAFTS

VERSIONS = ("0.32", "0.36")
WORKERS = {
    "vllm.v1.worker.gpu_worker.Worker": "duc_guard.serving.worker.gpu.Worker",
    "vllm.v1.worker.cpu_worker.CPUWorker": "duc_guard.serving.worker.cpu.Worker",
}
# These name blocks by vLLM's own hashes, or hand over the prompt's blocks alone.
SAFE_CONNECTORS = (
    "DecodeBenchConnector",
    "ExampleConnector",
    "MooncakeConnector",
    "MooncakePullConnector",
    "MooncakeStoreConnector",
    "MoRIIOConnector",
    "NixlConnector",
    "NixlPullConnector",
    "NixlPushConnector",
    "OffloadingConnector",
    "SimpleCPUOffloadConnector",
)


def require_version(version: str) -> None:
    if ".".join(version.split(".")[:2]) not in VERSIONS:
        raise UserError(f"vLLM {version} is not supported; duc-guard runs on {' and '.join(VERSIONS)}")


def require_python_frontend(rust: bool, grpc: bool) -> None:
    _refuse({"the Rust frontend (VLLM_USE_RUST_FRONTEND)": rust, "--grpc": grpc})


def require_engine(config: Any) -> None:
    model, parallel, speculation = config.model_config, config.parallel_config, config.speculative_config
    runner_v2 = getattr(config, "use_v2_model_runner", True)  # 0.36 has no other.
    on_cpu = config.device_config.device_type == "cpu"
    _refuse(
        {
            f"--runner {model.runner_type}": model.runner_type != "generate",
            "an encoder-decoder model": model.is_encoder_decoder,
            "a diffusion model": model.is_diffusion,
            f"the worker {parallel.worker_cls}": parallel.worker_cls not in WORKERS,
            "model runner V1 on a GPU": not (runner_v2 or on_cpu),
            "--prefill-context-parallel-size": parallel.prefill_context_parallel_size > 1,
            f"{MOST_DRAFTS} or more speculative tokens": speculation
            and speculation.num_speculative_tokens >= MOST_DRAFTS,
        }
    )


def require_editable(config: Any) -> None:
    """What a guard needs beyond `require_engine` if it edits the stream."""
    parallel, transfer = config.parallel_config, config.kv_transfer_config
    set_ups = {
        "micro-batching (--enable-dbo, --ubatch-size)": parallel.use_ubatching,
        "sequence-parallel experts (expert, tensor and data parallelism together)": (
            parallel.use_sequence_parallel_moe
        ),
        "--kv-sharing-fast-prefill": config.cache_config.kv_sharing_fast_prefill,
        "--monokernel": getattr(config.kernel_config, "monokernel", False),
    }
    if transfer and transfer.kv_connector:
        set_ups |= _connector_problems(transfer.kv_connector, transfer.kv_connector_extra_config)
    _refuse(set_ups, "a calibrated guard")


def _connector_problems(name: str, options: dict[str, Any]) -> dict[str, Any]:
    if name != "MultiConnector":
        return {
            f"the KV connector {name}": name not in SAFE_CONNECTORS,
            f"bidirectional_kv_xfer in {name}": options.get("bidirectional_kv_xfer"),
        }
    problems: dict[str, Any] = {}
    for part in options.get("connectors", []):
        found = _connector_problems(part["kv_connector"], part.get("kv_connector_extra_config", {}))
        problems |= {problem: True for problem, present in found.items() if present}
    return problems


def _refuse(set_ups: dict[str, Any], subject: str = "the guard") -> None:
    for name, present in set_ups.items():
        if present:
            raise UserError(f"{subject} does not work with {name}")
