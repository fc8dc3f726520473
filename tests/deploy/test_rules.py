from pathlib import Path

import yaml

from tests.deploy.queries import RULES, rule_queries
from tests.deploy.tools import ROOT, run

CASES = Path(__file__).with_name("rules_test.yaml")


def test_the_compose_configuration_loads_the_rules():
    output = run("promtool", "check", "config", "--lint-fatal", RULES.with_name("prometheus.yml"))
    assert f"{len(rule_queries('alert') | rule_queries('record'))} rules found" in output


def test_the_rules_pass_their_unit_tests():
    assert "SUCCESS" in run("promtool", "test", "rules", CASES)


def test_every_alert_is_seen_to_fire():
    cases = [
        case
        for test in yaml.safe_load(CASES.read_text())["tests"]
        for case in test.get("alert_rule_test", [])
    ]
    assert {case["alertname"] for case in cases if "exp_alerts" in case} == set(rule_queries("alert"))


def test_every_rule_is_documented():
    page = (ROOT / "docs/monitoring.md").read_text()
    for name in rule_queries("alert") | rule_queries("record"):
        assert f"`{name}`" in page
