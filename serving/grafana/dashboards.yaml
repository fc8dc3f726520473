apiVersion: 1
providers:
  - name: duc-guard
    type: file
    options:
      path: /etc/grafana/dashboards
