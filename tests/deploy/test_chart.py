import json
import re
import shlex
import tomllib
from pathlib import Path

import kubernetes_validate
import pytest
import yaml
from cloudcoil.models.prometheus_operator import v1 as operator

from tests.deploy.chart import CHART, by_kind, command, container, pod, render, serve_command
from tests.deploy.queries import DASHBOARD, RULES
from tests.deploy.tools import ROOT, ToolError, run

EVERYTHING = Path(__file__).with_name("everything.yaml")
SECRETS = {"hub": {"token": "hub-token"}, "api": {"api-key": "api-key"}}
KUBERNETES_VERSIONS = ["1.27", "1.37"]


@pytest.fixture(scope="module")
def default():
    return render()


@pytest.fixture(scope="module")
def everything():
    return render(yaml.safe_load(EVERYTHING.read_text()))


def validate(item, version=KUBERNETES_VERSIONS[-1]):
    if item["apiVersion"] == "monitoring.coreos.com/v1":
        parsed = getattr(operator, item["kind"]).model_validate(item)
        # These models drop unknown fields, so a round trip is what finds them.
        assert parsed.model_dump(by_alias=True, exclude_unset=True) == item
    else:
        kubernetes_validate.validate(item, version, strict=True)


@pytest.mark.parametrize("flags", [[], ["--values", EVERYTHING]])
def test_lints_strictly(flags):
    assert "0 chart(s) failed" in run("helm", "lint", "--strict", CHART, *flags)


@pytest.mark.parametrize("version", KUBERNETES_VERSIONS)
def test_objects_fit_the_kubernetes_schemas(default, everything, version):
    assert set(default) == {"Deployment", "Service"}
    assert len(everything) == 8
    for item in [*default.values(), *everything.values()]:
        validate(item, version)


@pytest.mark.parametrize("kind", ["Deployment", "ServiceMonitor"])
def test_schema_validation_finds_an_unknown_field(everything, kind):
    item = everything[kind]
    with pytest.raises((kubernetes_validate.ValidationError, AssertionError)):
        validate(item | {"spec": item["spec"] | {"misspelt": 1}})


def test_default_command_holds_nothing_out_and_stores_no_text(default):
    assert shlex.join(command(default["Deployment"]).argv) == (
        "duc-guard serve HuggingFaceTB/SmolLM2-135M-Instruct"
        " --default-mode=on --holdout=0 --port=8000 --shutdown-timeout=60"
    )


def test_every_server_option_reaches_the_command(everything):
    argv, env = command(everything["Deployment"], SECRETS, {"/loop-log": "/logs"})
    assert shlex.join(argv) == (
        "duc-guard serve org/model --guard=/guards/model-v1 --default-mode=steer --allowed-modes=off,on,steer"
        " --max-strength=2.5 --allow-induce --holdout=0.05 --loop-log=/logs/pod-0.jsonl --loop-log-mb=8"
        " --port=8000 --shutdown-timeout=60 --max-model-len 1000000 --gpu-memory-utilization 0.8"
        """ --kernel-config '{"a": "b: c"}'"""
    )
    assert env == {
        "POD_NAME": "pod-0",
        "VLLM_API_KEY": "api-key",
        "HF_TOKEN": "hub-token",
        "VLLM_LOGGING_LEVEL": "DEBUG",
    }


@pytest.mark.parametrize(("source", "location"), [("image", "/opt/guard"), ("hub", "org/guard")])
def test_guard_from_the_image_or_the_hub(source, location):
    assert f"--guard={location}" in serve_command({"guard": {"source": source, "location": location}}).argv


def test_calibration_writes_the_guard_that_the_server_reads(everything):
    job = everything["Job"]
    argv, env = command(job, SECRETS)
    assert shlex.join(argv) == (
        "duc-guard calibrate org/model --out=/guards/model-v1"
        " --preset=full --recipe=/guards/r.toml --prompts=/guards/p.jsonl --sae=org/sae"
    )
    assert set(env) == {"HF_TOKEN", "VLLM_LOGGING_LEVEL"}
    assert container(job)["image"] == container(everything["Deployment"])["image"] + "-calibrate"
    mount = {"name": "guards", "mountPath": "/guards"}
    assert mount in container(job)["volumeMounts"]
    assert mount | {"readOnly": True} in container(everything["Deployment"])["volumeMounts"]


@pytest.mark.parametrize("kind", ["Deployment", "Job"])
def test_pods_are_unprivileged_and_have_a_gpu_and_their_volumes(everything, kind):
    spec, main = pod(everything[kind]), container(everything[kind])
    assert spec["securityContext"]["runAsNonRoot"]
    assert not spec["automountServiceAccountToken"]
    assert main["securityContext"] == {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
    assert main["resources"]["limits"]["nvidia.com/gpu"] == 1
    volumes = {volume["name"]: volume for volume in spec["volumes"]}
    assert {mount["name"] for mount in main["volumeMounts"]} == set(volumes)
    assert volumes["shm"]["emptyDir"]["medium"] == "Memory"


def test_selectors_find_the_servers_and_not_the_calibration_pod(everything):
    server, job = (
        everything[kind]["spec"]["template"]["metadata"]["labels"] for kind in ("Deployment", "Job")
    )
    for selector in (
        everything["Service"]["spec"]["selector"],
        everything["Deployment"]["spec"]["selector"]["matchLabels"],
        everything["PodDisruptionBudget"]["spec"]["selector"]["matchLabels"],
    ):
        assert selector.items() <= server.items()
        assert not selector.items() <= job.items()
    monitored = everything["ServiceMonitor"]["spec"]["selector"]["matchLabels"]
    assert monitored.items() <= everything["Service"]["metadata"]["labels"].items()


def test_a_slow_start_is_allowed(everything):
    probe = container(everything["Deployment"])["startupProbe"]
    allowed = probe["periodSeconds"] * probe["failureThreshold"]
    assert 3601 <= allowed < everything["Deployment"]["spec"]["progressDeadlineSeconds"]


def test_the_autoscaler_owns_the_replica_count(everything):
    assert "replicas" not in everything["Deployment"]["spec"]
    target = everything["HorizontalPodAutoscaler"]["spec"]["scaleTargetRef"]
    assert target["name"] == everything["Deployment"]["metadata"]["name"]


def test_the_longest_release_name_still_gives_a_job_that_the_alert_matches():
    name = render(release="x" * 53)["Service"]["metadata"]["name"]
    assert len(name) <= 63
    assert "duc-guard" in name


def test_a_packaged_chart_carries_the_rules_and_dashboard_of_serving(tmp_path):
    run("helm", "package", CHART, "--destination", tmp_path)
    (package,) = tmp_path.iterdir()
    objects = render({"prometheusRule": {"enabled": True}, "dashboard": {"enabled": True}}, chart=package)
    assert objects["PrometheusRule"]["spec"] == yaml.safe_load(RULES.read_text())
    assert json.loads(objects["ConfigMap"]["data"]["duc-guard.json"]) == json.loads(DASHBOARD.read_text())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("gaurd.holdout=1", "gaurd"),
        ("guard.holdout=5", "holdout"),
        ("guard.holdout=1.5", "holdout"),
        ("guard.defaultMode=true", "defaultMode"),
        ("guard.allowedModes={of}", "allowedModes"),
        ("guard.maxStrength=0", "maxStrength"),
        ("guard.source=hub", "needs guard.location"),
        ("guard.location=org/guard", "needs guard.source"),
        ("guard.source=image,guard.location=relative", "absolute folder"),
        ("guard.source=volume,guard.location=v1", "go together"),
        ("guard.existingClaim=guards", "go together"),
        ("calibration.enabled=true", "needs guard.source volume"),
        (
            "calibration.enabled=true,guard.source=volume,guard.existingClaim=c,guard.location=.",
            "mount point",
        ),
        ("autoscaling.minReplicas=9", "above autoscaling.maxReplicas"),
    ],
)
def test_bad_values_are_refused(settings, message):
    with pytest.raises(ToolError, match=message):
        render(None, "--set", settings)


def test_each_value_is_in_the_schema_and_has_a_comment():
    text = (CHART / "values.yaml").read_text()
    lines = text.splitlines()

    def check(node, schema):
        assert {key.value for key, _ in node.value} == set(schema["properties"]) - {"global"}
        for key, child in node.value:
            assert lines[key.start_mark.line - 1].lstrip().startswith("#"), key.value
            if "properties" in schema["properties"][key.value]:
                check(child, schema["properties"][key.value])

    check(yaml.compose(text), json.loads((CHART / "values.schema.json").read_text()))


def test_the_chart_follows_the_package_version():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == version


def test_the_documented_installs_render():
    page = (ROOT / "docs/kubernetes.md").read_text().replace("\\\n", "")
    installs = re.findall(r"^helm upgrade --install (\S+ \./helm .*)$", page, re.MULTILINE)
    assert len(installs) >= 3
    for install in installs:
        args = [arg for arg in shlex.split(install) if arg != "--reuse-values"]  # It needs a cluster.
        for item in by_kind(run("helm", "template", *args)).values():
            validate(item)
