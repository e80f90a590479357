# One notice when an engine's level rises, with its cycles left and a link to its page.
# An acknowledged alert stops firing, so it sends nothing more until it gets worse.
# Set who gets it under `receivers`, and where the link leads in ../prometheus/gateways.yml.
route:
  receiver: planner
  group_by: [alertname, instance]  # a hundred engines that fall silent together are one notice
  group_wait: 30s
  group_interval: 5m
  repeat_interval: 1d
  routes:
    - matchers: [after="critical"]  # a warning that was critical before is a fall, not a rise
      receiver: nobody
    - matchers: [severity="info"]
      receiver: nobody
    - matchers: [alertname=~"EngineWarning|EngineCritical"]
      group_by: [alertname, instance, engine, component]
      group_wait: 1s
      group_interval: 1m
      # Alertmanager forgets what it has sent after 5 days, unless started with --data.retention=8760h.
      repeat_interval: 1y

inhibit_rules:
  - source_matchers: [alertname=~"GatewayDown|GatewayDegraded"]
    target_matchers: [alertname="EngineSilent"]
    equal: [instance]

receivers:
  - name: nobody
  - name: planner
    # Keep the one that you use.
    email_configs:
      - to: planner@plant.example
        from: ruld@plant.example
        smarthost: 127.0.0.1:25
        require_tls: false  # for a relay on this machine only: remove it for any other
        send_resolved: false
        headers:
          Subject: >-
            {{ if eq (len .Alerts.Firing) 1 }}{{ (index .Alerts.Firing 0).Annotations.summary }}
            {{- else }}{{ .GroupLabels.alertname }}: {{ len .Alerts.Firing }} on {{ .GroupLabels.instance }}{{ end }}
        html: ""
        text: |
          {{ range .Alerts.Firing }}{{ .Annotations.summary }}
          {{ .Annotations.page }}

          {{ end }}
    webhook_configs:
      - url: http://127.0.0.1:5001/
        send_resolved: false
