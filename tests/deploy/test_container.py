"""The Dockerfile and the compose file, as far as they can be checked without a container engine."""

import json
import re
import tomllib
from pathlib import Path

import pytest
import yaml
from packaging.requirements import Requirement

from tests.deploy.chart import CHART
from tests.deploy.tools import ROOT, run

DOCKERFILE = (ROOT / "serving/Dockerfile").read_text()
PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())


def services(**env):
    config = run("docker-compose", "-f", "serving/compose.yaml", "config", "--format=json", env=env)
    return json.loads(config)["services"]


def test_the_base_image_is_a_supported_vllm():
    (version,) = re.findall(r"^FROM vllm/vllm-openai:v(\S+)$", DOCKERFILE, re.MULTILINE)
    (vllm,) = map(Requirement, PYPROJECT["project"]["optional-dependencies"]["gpu"])
    assert version in vllm.specifier


def test_the_image_and_the_chart_agree_on_the_user():
    context = yaml.safe_load((CHART / "values.yaml").read_text())["podSecurityContext"]
    assert f"\nUSER {context['runAsUser']}:{context['runAsGroup']}\n" in DOCKERFILE


def test_the_build_context_holds_what_the_wheel_needs():
    admitted = set(re.findall(r"^!(.+)$", (ROOT / ".dockerignore").read_text(), re.MULTILINE))
    wheel = PYPROJECT["tool"].get("hatch", {}).get("build", {}).get("targets", {}).get("wheel", {})
    needed = ["pyproject.toml", "duc_guard", PYPROJECT["project"]["readme"], *wheel.get("force-include", {})]
    assert {Path(path).parts[0] for path in needed} <= admitted


@pytest.mark.parametrize(
    ("env", "command"),
    [
        ({}, "serve HuggingFaceTB/SmolLM2-135M-Instruct --holdout 0.1"),
        (
            {"MODEL": "org/model", "HOLDOUT": "1", "GUARD_DIR": "/srv/guard", "SERVE_ARGS": "--dtype half"},
            "serve org/model --holdout 1 --guard /guard --dtype half",
        ),
    ],
)
def test_compose_builds_the_server_command(env, command):
    assert services(**env)["server"]["command"] == command.split()


def test_compose_listens_on_loopback_and_mounts_files_that_exist():
    for service in services().values():
        assert {port["host_ip"] for port in service["ports"]} == {"127.0.0.1"}
        for volume in service["volumes"]:
            assert volume["type"] == "volume" or (volume["read_only"] and Path(volume["source"]).exists())
