apiVersion: 1
providers:
  - name: selfrag
    type: file
    options:
      path: /etc/grafana/dashboards
