# The chart's PrometheusRule is made from this file. Replicas are summed; deployments (namespace, job) stay apart.
groups:
  - name: duc-guard
    rules:
      - record: ducguard:looped_replies:increase30m
        expr: sum by (namespace, job, model, mode) (increase(ducguard_looped_replies_total[30m]))

      - record: ducguard:loop_ratio:rate30m
        expr: |
          ducguard:looped_replies:increase30m
          / (sum by (namespace, job, model, mode) (increase(ducguard_replies_total[30m])) > 0)

      # The day before the last 30 minutes, so that a rise does not lift its own baseline at once.
      - record: ducguard:loop_ratio:baseline1d
        expr: |
          sum by (namespace, job, model, mode) (increase(ducguard_looped_replies_total[1d] offset 30m))
          / (sum by (namespace, job, model, mode) (increase(ducguard_replies_total[1d] offset 30m)) > 0)

      - record: ducguard:loops_seen:increase30m
        expr: sum by (namespace, job, model, mode) (increase(ducguard_loops_seen_total[30m]))

      - record: ducguard:escape_ratio:rate30m
        expr: |
          sum by (namespace, job, model, mode) (increase(ducguard_loops_escaped_total[30m]))
          / (ducguard:loops_seen:increase30m > 0)

      - record: ducguard:loop_token_ratio:rate30m
        expr: |
          sum by (namespace, job, model, mode) (increase(ducguard_loop_tokens_total[30m]))
          / (sum by (namespace, job, model, mode) (increase(ducguard_generated_tokens_total[30m])) > 0)

      - alert: DucGuardLoopRateRising
        expr: |
          ducguard:loop_ratio:rate30m{mode!~"off|holdout|induce"} > 0.01
          and ducguard:loop_ratio:rate30m > 2 * ducguard:loop_ratio:baseline1d
          and ducguard:looped_replies:increase30m >= 10
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanizePercentage }} of guarded replies of {{ $labels.model }} end in a loop, over twice the day before."
          description: If the hold-out rose too, the traffic changed. If not, look for a changed guard or mode.

      - alert: DucGuardNotEscaping
        expr: |
          ducguard:escape_ratio:rate30m{mode!~"off|holdout|induce"} < 0.5
          and ducguard:loops_seen:increase30m >= 20
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "The guard of {{ $labels.model }} escapes only {{ $value | humanizePercentage }} of the loops it sees."
          description: Collect prompts with --loop-log and calibrate on them with --prompts.

      # Plain vLLM servers may share this Prometheus. A job is meant to be guarded
      # if its name says so, or if it had a guard within the last day.
      - alert: DucGuardNotLoaded
        expr: |
          group by (namespace, job, instance) (
            vllm:num_requests_running{job=~".*duc-guard.*"}
            or (vllm:num_requests_running and on (namespace, job) last_over_time(ducguard_info[1d]))
          )
          unless on (namespace, job, instance) ducguard_info
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "vLLM on {{ $labels.instance }} is serving without duc-guard."
          description: Start it with duc-guard serve, or set DUC_GUARD in an image that holds the package.

      - alert: DucGuardBackstopOnly
        expr: group by (namespace, job, model) (ducguard_info{kind="backstop_only"})
        for: 15m
        labels:
          severity: info
        annotations:
          summary: "{{ $labels.model }} has no calibrated guard, only the gate and the backstop."
          description: Run duc-guard calibrate, and pass its folder as --guard.
