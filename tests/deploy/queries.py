"""The PromQL in the dashboard and the rules."""

import json
from string import Template

import yaml

from tests.deploy.tools import ROOT

DASHBOARD = ROOT / "serving/grafana/dashboard.json"
RULES = ROOT / "serving/prometheus/rules.yaml"


def dashboard_queries(model, mode="on", window="5m"):
    """Every panel's queries by (panel title, legend), with Grafana's variables filled in."""
    variables = {"namespace": ".*", "job": ".*", "model": model, "mode": mode}
    variables |= {"window": window, "__range": window}
    return {
        (panel["title"], target.get("legendFormat", "")): Template(target["expr"]).substitute(variables)
        for panel in json.loads(DASHBOARD.read_text())["panels"]
        for target in panel["targets"]
    }


def rule_queries(kind):
    """The expressions of every "alert" or every "record", by name.

    For a recorded value, query its name: run by hand, its expression mixes fresh and last-recorded samples.
    """
    groups = yaml.safe_load(RULES.read_text())["groups"]
    return {rule[kind]: rule["expr"] for group in groups for rule in group["rules"] if kind in rule}
