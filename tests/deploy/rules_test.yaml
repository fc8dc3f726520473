# For `promtool test rules`. One sample a minute.
rule_files: [../../serving/prometheus/rules.yaml]
evaluation_interval: 1m

tests:
  - name: ratios sum replicas and finish reasons, survive a restart, and leave out idle modes
    interval: 1m
    input_series:
      - {series: 'ducguard_replies_total{instance="a", mode="on", finish_reason="stop"}', values: 0+30x60}
      - {series: 'ducguard_replies_total{instance="a", mode="on", finish_reason="length"}', values: 0+2x60}
      - {series: 'ducguard_replies_total{instance="b", mode="on", finish_reason="stop"}', values: 0+32x44 32+32x15}
      - {series: 'ducguard_looped_replies_total{instance="a", mode="on"}', values: 0+2x60}
      - {series: 'ducguard_looped_replies_total{instance="b", mode="on"}', values: 0+6x44 6+6x15}
      - {series: 'ducguard_replies_total{instance="a", mode="probe", finish_reason="stop"}', values: 0+0x60}
      - {series: 'ducguard_looped_replies_total{instance="a", mode="probe"}', values: 0+0x60}
      - {series: 'ducguard_loops_seen_total{mode="on"}', values: 0+16x60}
      - {series: 'ducguard_loops_escaped_total{mode="on"}', values: 0+8x60}
      - {series: 'ducguard_generated_tokens_total{mode="on"}', values: 0+1024x60}
      - {series: 'ducguard_loop_tokens_total{mode="on"}', values: 0+256x60}
    promql_expr_test:
      - expr: round(1000 * ducguard:loop_ratio:rate30m)
        eval_time: 60m
        exp_samples: [{labels: '{mode="on"}', value: 125}]
      - expr: round(1000 * ducguard:escape_ratio:rate30m)
        eval_time: 60m
        exp_samples: [{labels: '{mode="on"}', value: 500}]
      - expr: round(1000 * ducguard:loop_token_ratio:rate30m)
        eval_time: 60m
        exp_samples: [{labels: '{mode="on"}', value: 250}]

  - name: only a real rise in guarded traffic alerts
    interval: 1m
    input_series:
      # From 1% to 10% after two hours.
      - {series: 'ducguard_replies_total{model="rising", mode="on"}', values: 0+100x180}
      - {series: 'ducguard_looped_replies_total{model="rising", mode="on"}', values: 0+1x120 130+10x59}
      - {series: 'ducguard_replies_total{model="rising", mode="holdout"}', values: 0+100x180}
      - {series: 'ducguard_looped_replies_total{model="rising", mode="holdout"}', values: 0+1x120 130+10x59}
      - {series: 'ducguard_replies_total{model="steady", mode="on"}', values: 0+100x180}
      - {series: 'ducguard_looped_replies_total{model="steady", mode="on"}', values: 0+10x180}
      - {series: 'ducguard_replies_total{model="few loops", mode="on"}', values: 0+1x180}
      - {series: 'ducguard_looped_replies_total{model="few loops", mode="on"}', values: 0+0x135 5+0x44}
      - {series: 'ducguard_replies_total{model="under 1%", mode="on"}', values: 0+1000x180}
      - {series: 'ducguard_looped_replies_total{model="under 1%", mode="on"}', values: 0+0x120 5+5x59}
    alert_rule_test:
      - {alertname: DucGuardLoopRateRising, eval_time: 120m}
      - {alertname: DucGuardLoopRateRising, eval_time: 130m} # Still pending.
      - alertname: DucGuardLoopRateRising
        eval_time: 155m
        exp_alerts:
          - exp_labels: {severity: warning, model: rising, mode: "on"}
            exp_annotations:
              summary: 10% of guarded replies of rising end in a loop, over twice the day before.
              description: If the hold-out rose too, the traffic changed. If not, look for a changed guard or mode.

  - name: only a guard that fails on many loops alerts
    interval: 1m
    input_series:
      - {series: 'ducguard_loops_seen_total{model="stuck", mode="on"}', values: 0+4x60}
      - {series: 'ducguard_loops_escaped_total{model="stuck", mode="on"}', values: 0+1x60}
      - {series: 'ducguard_loops_seen_total{model="working", mode="on"}', values: 0+4x60}
      - {series: 'ducguard_loops_escaped_total{model="working", mode="on"}', values: 0+3x60}
      - {series: 'ducguard_loops_seen_total{model="working", mode="holdout"}', values: 0+4x60}
      - {series: 'ducguard_loops_escaped_total{model="working", mode="holdout"}', values: 0+0x60}
      - {series: 'ducguard_loops_seen_total{model="working", mode="off"}', values: 0+4x60}
      - {series: 'ducguard_loops_escaped_total{model="working", mode="off"}', values: 0+0x60}
      - {series: 'ducguard_loops_seen_total{model="few loops", mode="on"}', values: 0+0.5x60}
      - {series: 'ducguard_loops_escaped_total{model="few loops", mode="on"}', values: 0+0x60}
    alert_rule_test:
      - {alertname: DucGuardNotEscaping, eval_time: 10m}
      - alertname: DucGuardNotEscaping
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: warning, model: stuck, mode: "on"}
            exp_annotations:
              summary: The guard of stuck escapes only 25% of the loops it sees.
              description: Collect prompts with --loop-log and calibrate on them with --prompts.

  - name: a server alerts if it should have a guard and has none
    interval: 1m
    input_series:
      - {series: 'vllm:num_requests_running{job="chat-duc-guard", instance="guarded"}', values: 0+0x30}
      - {series: 'ducguard_info{job="chat-duc-guard", instance="guarded"}', values: 1+0x30}
      - {series: 'vllm:num_requests_running{job="new-duc-guard", instance="never", engine="0"}', values: 0+0x30}
      - {series: 'vllm:num_requests_running{job="new-duc-guard", instance="never", engine="1"}', values: 0+0x30}
      - {series: 'ducguard_info{job="chat", instance="old"}', values: 1+0x9 stale}
      - {series: 'vllm:num_requests_running{job="chat", instance="replaced"}', values: _x10 0+0x20}
      - {series: 'vllm:num_requests_running{job="plain", instance="unguarded on purpose"}', values: 0+0x30}
    alert_rule_test:
      - {alertname: DucGuardNotLoaded, eval_time: 4m}
      - alertname: DucGuardNotLoaded
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: critical, job: new-duc-guard, instance: never}
            exp_annotations:
              summary: vLLM on never is serving without duc-guard.
              description: &load Start it with duc-guard serve, or set DUC_GUARD in an image that holds the package.
          - exp_labels: {severity: critical, job: chat, instance: replaced}
            exp_annotations:
              summary: vLLM on replaced is serving without duc-guard.
              description: *load

  - name: a model without a calibrated guard is reported once
    interval: 1m
    input_series:
      - {series: 'ducguard_info{model="bare", instance="a", kind="backstop_only"}', values: 1+0x20}
      - {series: 'ducguard_info{model="bare", instance="b", kind="backstop_only"}', values: 1+0x20}
      - {series: 'ducguard_info{model="tuned", instance="c", kind="calibrated"}', values: 1+0x20}
    alert_rule_test:
      - alertname: DucGuardBackstopOnly
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: info, model: bare}
            exp_annotations:
              summary: bare has no calibrated guard, only the gate and the backstop.
              description: Run duc-guard calibrate, and pass its folder as --guard.
