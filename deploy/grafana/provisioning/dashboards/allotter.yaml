apiVersion: 1
providers:
  - name: allotter
    type: file
    options:
      path: /var/lib/grafana/dashboards
