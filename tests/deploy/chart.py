"""Renders the Helm chart."""

import json
import re
from typing import NamedTuple

import yaml

from tests.deploy.tools import ROOT, run

CHART = ROOT / "helm"


class Command(NamedTuple):
    argv: list[str]
    env: dict[str, str]


def by_kind(manifests):
    return {item["kind"]: item for item in yaml.safe_load_all(manifests) if item}


def render(values=None, *flags, release="test", chart=CHART):
    """The chart's objects by kind."""
    values = json.dumps(values or {})
    return by_kind(run("helm", "template", release, chart, "--values=-", *flags, input=values))


def pod(workload):
    return workload["spec"]["template"]["spec"]


def container(workload):
    (only,) = pod(workload)["containers"]
    return only


def command(workload, secrets=None, mounts=None):
    """What the kubelet would run for a Deployment or Job.

    `secrets` maps a Secret's name to its data, and `mounts` a mount path to the local folder that plays it.
    """
    spec = container(workload)

    def value(variable):
        match variable:
            case {"valueFrom": {"secretKeyRef": {"name": name, "key": key}}}:
                return secrets[name][key]
            case {"valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}:
                return "pod-0"
        return variable["value"]

    env = {variable["name"]: value(variable) for variable in spec.get("env", [])}
    argv = [re.sub(r"\$\((\w+)\)", lambda name: env[name[1]], arg) for arg in spec["command"] + spec["args"]]
    for mount, folder in (mounts or {}).items():
        argv = [arg.replace(f"={mount}/", f"={folder}/") for arg in argv]
    return Command(argv, env)


def serve_command(values=None, secrets=None, mounts=None):
    """The server's command line, from `duc-guard serve` on, and its environment.

    To move the port, give `{"extraArgs": ["--host=127.0.0.1", "--port=N"]}`.
    """
    return command(render(values)["Deployment"], secrets, mounts)
