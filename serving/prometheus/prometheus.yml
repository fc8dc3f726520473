global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [rules.yaml]

scrape_configs:
  - job_name: duc-guard
    static_configs:
      - targets: ["server:8000"]
