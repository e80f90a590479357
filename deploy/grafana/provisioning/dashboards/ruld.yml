apiVersion: 1
providers:
  - name: ruld
    folder: ruld
    type: file
    options:
      path: /var/lib/grafana/dashboards/ruld
