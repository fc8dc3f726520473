# A guarded server on this host's NVIDIA GPUs, with Prometheus and Grafana. See docs/monitoring.md.
name: duc-guard

services:
  server:
    build:
      context: ..
      dockerfile: serving/Dockerfile
    command: >-
      serve ${MODEL:-HuggingFaceTB/SmolLM2-135M-Instruct}
      --holdout ${HOLDOUT:-0.1}
      ${GUARD_DIR:+--guard /guard}
      ${SERVE_ARGS:-}
    environment: [HF_TOKEN, VLLM_API_KEY]
    ports: ["127.0.0.1:8000:8000"]
    shm_size: 8gb
    volumes:
      - cache:/home/vllm/.cache
      - type: bind
        source: ${GUARD_DIR:-.} # A mount cannot be optional; without GUARD_DIR nothing reads it.
        target: /guard
        read_only: true
        bind: {create_host_path: false}
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: all, capabilities: [gpu]}]
    healthcheck:
      test: [CMD, curl, --fail, --silent, "http://localhost:8000/health"]
      start_period: 30m

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus:/etc/prometheus:ro
      - prometheus:/prometheus

  grafana:
    image: grafana/grafana:12.2.0
    environment:
      # Read-only and without accounts, so there is no default password.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/duc-guard.json
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/dashboard.json:/etc/grafana/dashboards/duc-guard.json:ro
      - ./grafana/dashboards.yaml:/etc/grafana/provisioning/dashboards/duc-guard.yaml:ro
      - ./grafana/datasources.yaml:/etc/grafana/provisioning/datasources/duc-guard.yaml:ro

volumes:
  cache:
  prometheus:
