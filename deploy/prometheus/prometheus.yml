# One Prometheus for all gateways. Keep this file beside rules.yml and gateways.yml.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - rules.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["127.0.0.1:9093"]  # run it with ../alertmanager/alertmanager.yml

scrape_configs:
  - job_name: ruld  # the rules and dashboards look for this name
    file_sd_configs:
      - files: [gateways.yml]
