"""What is refused at start-up, each by name."""

import subprocess

import pytest

from duc_guard.errors import UserError
from duc_guard.serving.support import require_version
from tests.support.engines import EngineError, request
from tests.support.rigs import environment
from tests.support.servers import GUARDED


@pytest.mark.parametrize("version", ["0.31.0", "0.33.1", "0.37.0rc1", "0.3.2", "dev"])
def test_other_versions(version):
    with pytest.raises(UserError, match=f"vLLM {version} is not supported"):
        require_version(version)


def connector(name, **options):
    return {"kv_connector": name, "kv_role": "kv_both", "kv_connector_extra_config": options}


@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        ({"kv_sharing_fast_prefill": True}, "--kv-sharing-fast-prefill"),
        ({"worker_cls": "my.Worker"}, "the worker my.Worker"),
        ({"runner": "pooling"}, "--runner pooling"),
        (
            {"kv_transfer_config": connector("MultiConnector", connectors=[connector("FlexKVConnectorV1")])},
            "the KV connector FlexKV",
        ),
    ],
)
def test_unsupported_set_ups(engines, tiny, arguments, name):
    with pytest.raises(EngineError, match=f"UserError: .* does not work with {name}"):
        engines.run(tiny, [], **arguments)


@pytest.mark.slow
def test_a_bad_option_offline(engines, tiny):
    with pytest.raises(EngineError, match="VLLMValidationError: duc_guard must be one of"):
        engines.run(tiny, [[request([1], 1, "sideways")]])


def failure(*arguments):
    command = [*GUARDED, *map(str, arguments), "--host", "127.0.0.1", "--port", "0"]
    run = subprocess.run(command, env=environment(), capture_output=True, text=True, timeout=300)
    assert run.returncode == 2 and "Traceback" not in run.stdout + run.stderr, run.stdout + run.stderr
    assert "Starting to load model" not in run.stdout
    return run.stderr.splitlines()[-1]


def test_a_guard_for_another_model_gets_one_message(tiny, tiny_models):
    message = failure(tiny.folder, "--guard", tiny_models("gpt2").guard)
    assert message.startswith("duc-guard: the guard was made for gpt2")


@pytest.mark.slow
def test_an_unknown_model_gets_one_message(tmp_path):
    assert failure(tmp_path / "missing").startswith(f"duc-guard: cannot serve {tmp_path / 'missing'}")


@pytest.mark.slow
def test_grpc_gets_one_message(tiny):
    assert failure(tiny.folder, "--grpc").endswith("does not work with --grpc")
