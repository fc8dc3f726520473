"""The chart's own command starts a real server, which a real Prometheus scrapes."""

import math
from concurrent.futures import ThreadPoolExecutor

from tests.deploy.chart import serve_command
from tests.deploy.prometheus import prometheus
from tests.deploy.queries import dashboard_queries, rule_queries
from tests.support.servers import API_KEY, GUARDED, SMALL, serving
from tests.support.tiny import words

MODEL = "tiny"


def test_every_query_answers_and_the_hold_out_loops_more(tiny, tmp_path):
    values = {
        "model": str(tiny.folder),
        "extraArgs": ["--enforce-eager", f"--served-model-name={MODEL}", *SMALL],
        "guard": {"source": "image", "location": str(tiny.guard), "holdout": 0.5, "defaultMode": "on"},
        "apiKey": {"existingSecret": "keys"},
    }
    argv, variables = serve_command(values, {"keys": {"api-key": API_KEY}})
    assert argv[:2] == ["duc-guard", "serve"]
    with (
        serving(*argv[2:], log=tmp_path / "log", command=GUARDED, variables=variables) as server,
        prometheus(server.http.base_url.port) as monitor,
    ):

        def ask(seed):
            server.client.completions.create(
                model=MODEL, prompt=words(6, seed), max_tokens=120, temperature=0
            )

        with ThreadPoolExecutor(32) as pool:
            list(pool.map(ask, range(64)))
        monitor.wait_for("sum(ducguard_replies_total) == 64")

        def loop_rate(mode):
            looped, replies = (
                f'sum(ducguard_{name}_total{{mode="{mode}"}})' for name in ("looped_replies", "replies")
            )
            return monitor.query(f"{looped} / {replies}")[0][1]

        assert loop_rate("on") < loop_rate("holdout") / 2
        for title, query in dashboard_queries(MODEL).items():
            assert any(math.isfinite(value) for _, value in monitor.query(query)), title
        for name, query in rule_queries("record").items():
            if " offset " not in query:  # The baseline needs half an hour of history; promtool tests it.
                monitor.wait_for(name, timeout=15)
        for name, query in rule_queries("alert").items():
            assert not monitor.query(query), name
        assert {rule["health"] for rule in monitor.rules().values()} == {"ok"}
