"""Prometheus's own engine evaluates the dashboard's queries on traffic whose answers are known."""

import json
import math

from tests.deploy.queries import dashboard_queries
from tests.deploy.tools import run

# Growth in a minute: (guarded, hold-out).
TRAFFIC = {
    ("replies_total", 'finish_reason="stop"'): (95, 7),
    ("replies_total", 'finish_reason="length"'): (5, 3),
    ("looped_replies_total", ""): (2, 2),
    ("loops_seen_total", ""): (40, 4),
    ("loops_escaped_total", ""): (38, 2),
    ("loops_unescaped_total", ""): (2, 2),
    ("ended_replies_total", ""): (1, 0),
    ("generated_tokens_total", ""): (10_000, 1500),
    ("loop_tokens_total", ""): (500, 600),
    ("edited_tokens_total", ""): (300, 0),
    ("repeat_score_bucket", 'le="0.5"'): (100, 5),
    ("repeat_score_bucket", 'le="1.0"'): (100, 10),
    ("repeat_score_bucket", 'le="+Inf"'): (100, 10),
    ("tokens_to_escape_bucket", 'le="16.0"'): (38, 2),
    ("tokens_to_escape_bucket", 'le="+Inf"'): (38, 2),
}
QUERIES = dashboard_queries("m", window="10m")
INTERVAL = "Loop rate removed, 95% interval"


def series(holdout):
    rows = {
        'ducguard_info{model="m", instance="a", kind="calibrated"}': "1+0x20",
        'ducguard_rejected_requests_total{model="m"}': "0+6x20",
        'vllm:num_requests_running{instance="a"}': "7+0x20",
        'vllm:num_requests_waiting{instance="a"}': "3+0x20",
        'vllm:num_requests_running{instance="plain vLLM"}': "50+0x20",
        'ducguard_replies_total{model="another", mode="on"}': "0+999x20",
    }
    for (name, label), (guarded, held_out) in TRAFFIC.items():
        for mode, growth in ("on", guarded), ("holdout", held_out if holdout else 0):
            rows[f'ducguard_{name}{{model="m", mode="{mode}", {label}}}'] = f"0+{growth}x20"
    return [{"series": name, "values": values} for name, values in rows.items()]


def check(folder, expected, holdout=True):
    """Each query's sum, to four places. None stands for an empty result."""
    cases = [
        {
            "expr": f"round(1e4 * sum({QUERIES[key]}))",
            "eval_time": "20m",
            "exp_samples": [] if value is None else [{"labels": "{}", "value": round(1e4 * value)}],
        }
        for key, value in expected.items()
    ]
    test = {"interval": "1m", "input_series": series(holdout), "promql_expr_test": cases}
    (folder / "cases.json").write_text(json.dumps({"tests": [test]}))
    assert "SUCCESS" in run("promtool", "test", "rules", folder / "cases.json")


def test_every_query_gives_the_known_answer(tmp_path):
    paired = {
        "Replies that end in a loop": (0.02, 0.2),
        "Tokens per reply": (100, 150),
        "Replies": (1000, 100),
        "Loops escaped": (0.95, 0.5),
        "Tokens spent in loops": (0.05, 0.4),
        "Loop rate": (0.02, 0.2),
        "Loops seen": (0.4, 0.4),
        "Repeat score, 95th percentile": (0.475, 0.95),
        "Replies cut off at the token limit": (0.05, 0.3),
    }
    guarded, held_out = 21 / 1002, 21 / 102  # Agresti-Caffo adds one success and one failure to each side.
    margin = 1.96 * math.sqrt(guarded * (1 - guarded) / 1002 + held_out * (1 - held_out) / 102)
    expected = {
        (INTERVAL, "At least"): held_out - guarded - margin,
        (INTERVAL, "At most"): held_out - guarded + margin,
        ("Guarded loops by outcome", "Escaped"): 38 / 60,
        ("Guarded loops by outcome", "Unescaped"): 2 / 60,
        ("Guarded loops by outcome", "Ended by the guard"): 1 / 60,
        ("Tokens to escape", "Median"): 8,
        ("Tokens to escape", "95th percentile"): 15.2,
        ("Tokens edited", "Guarded"): 0.03,
        ("Traffic", "{{mode}}, {{finish_reason}}"): 110 / 60,
        ("Traffic", "rejected"): 0.1,
        ("Requests in vLLM", "Running"): 7,
        ("Requests in vLLM", "Waiting"): 3,
        ("Guards loaded", ""): 1,
    }
    for title, values in paired.items():
        expected[title, "Guarded"], expected[title, "Hold-out"] = values
    assert set(expected) == set(QUERIES)
    check(tmp_path, expected)


def test_without_a_holdout_no_benefit_is_claimed(tmp_path):
    expected = {
        (INTERVAL, "At least"): None,
        (INTERVAL, "At most"): None,
        ("Replies that end in a loop", "Hold-out"): None,
        ("Replies that end in a loop", "Guarded"): 0.02,
    }
    check(tmp_path, expected, holdout=False)
