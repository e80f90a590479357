# Test with: promtool test rules rules_test.yml
# The whole part of ruld_urgency is -1 recording, 0 ok, 1 degrading, 2 silent, 3 warning, 4 unknown, 5 critical.
# A machine with components has series of its own, and each component has more with the label `component`.
groups:
  # One group, so that each rule sees what those above it have just recorded.
  - name: ruld-engines
    rules:
      # A gateway that stops answering takes its engines' series with it, which would drop them from the
      # worklist and resolve their alerts. These rules hold each engine's last state, as silent or worse,
      # until the gateway answers again or is taken out of gateways.yml.
      - record: instance:ruld_unheard
        expr: group by (instance) (up{job="ruld"} unless on (instance) ruld_engines)
      - record: engine:ruld_urgency
        expr: ruld_urgency or (clamp_min(engine:ruld_urgency, 2) and on (instance) instance:ruld_unheard)
      - record: engine:ruld_last_seen_timestamp_seconds
        expr: ruld_last_seen_timestamp_seconds or (engine:ruld_last_seen_timestamp_seconds and engine:ruld_urgency)
      # An old estimate is held only where it is bad news.
      - record: engine:ruld_rul_cycles
        expr: ruld_rul_cycles or (engine:ruld_rul_cycles and engine:ruld_urgency >= 3)
      - record: engine:ruld_rul_low_cycles
        expr: ruld_rul_low_cycles or (engine:ruld_rul_low_cycles and engine:ruld_urgency >= 3)
      - record: engine:ruld_rul_high_cycles
        expr: ruld_rul_high_cycles or (engine:ruld_rul_high_cycles and engine:ruld_urgency >= 3)
      - record: engine:ruld_unheard_and_urgent
        expr: engine:ruld_urgency >= 3 and on (instance) instance:ruld_unheard
      - record: engine:ruld_alert_level
        expr: ruld_alert_level or (engine:ruld_alert_level and on (instance, engine, component) engine:ruld_unheard_and_urgent)
      - record: engine:ruld_risk
        expr: ruld_risk or (engine:ruld_risk and on (instance, engine, component) engine:ruld_unheard_and_urgent)
      - record: engine:ruld_time_left_seconds
        expr: ruld_time_left_seconds or (engine:ruld_time_left_seconds and on (instance, engine, component) engine:ruld_unheard_and_urgent)
      - record: engine:ruld_anomaly
        expr: ruld_anomaly or (engine:ruld_anomaly and on (instance, engine, component) engine:ruld_unheard_and_urgent)
      - record: engine:ruld_acknowledged
        expr: ruld_acknowledged_timestamp_seconds or (engine:ruld_acknowledged and engine:ruld_unheard_and_urgent)
      - record: engine:ruld_unproven
        expr: ruld_unproven or (engine:ruld_unproven and engine:ruld_unheard_and_urgent)
      # For the two alerts below. A warning stands through readings that give no estimate, but one that
      # those readings raised is left to EngineUnknown.
      - record: engine:ruld_warned
        expr: >-
          engine:ruld_urgency >= 3 < 4
          or (engine:ruld_urgency >= 4 < 5 and engine:ruld_alert_level == 1 unless engine:ruld_unproven)
      - record: engine:ruld_was_critical
        expr: engine:ruld_urgency >= 5 or (engine:ruld_was_critical and engine:ruld_urgency >= 3)
      # Those that ask for attention, with their cycles left. A component speaks for its machine.
      - record: engine:ruld_asking
        expr: >-
          (engine:ruld_rul_cycles or engine:ruld_urgency * NaN)
          unless engine:ruld_acknowledged
          unless (floor(engine:ruld_urgency{component=""}) <= on (instance, engine) group_left ()
            max by (instance, engine) (engine:ruld_urgency{component!=""}))

      # The daemon has applied its hysteresis, so these two need no waiting time.
      - alert: EngineCritical
        expr: engine:ruld_asking and engine:ruld_urgency >= 5
        labels: {severity: critical}
        annotations:
          summary: >-
            Engine {{ $labels.engine }} on {{ $labels.instance }}
            {{- with $labels.component }}, in its {{ . }},{{ end }} is close to failure
            {{- if eq $value $value }}: about {{ printf "%.0f" $value }} cycles left{{ end }}.
          page: &page >-
            {{ with $labels.page }}{{ reReplaceAll "/$" "" . }}/engines/
            {{- if match "^[.][.]?$" $labels.engine }}?id={{ end }}
            {{- urlquery $labels.engine | reReplaceAll "[+]" "%20" }}{{ end }}
      - alert: EngineWarning
        expr: >-
          label_replace(engine:ruld_asking and engine:ruld_warned and engine:ruld_was_critical, "after", "critical", "", "")
          or (engine:ruld_asking and engine:ruld_warned unless engine:ruld_was_critical)
        labels: {severity: warning}
        annotations:
          summary: >-
            Engine {{ $labels.engine }} on {{ $labels.instance }}
            {{- with $labels.component }}, in its {{ . }},{{ end }} needs maintenance planned
            {{- if eq $value $value }}: about {{ printf "%.0f" $value }} cycles left{{ end }}.
          page: *page
      - alert: EngineUnknown
        # A critical engine can be blind too.
        expr: >-
          (engine:ruld_urgency{component=""} >= 4 < 5 or ruld_blind{component=""})
          unless engine:ruld_acknowledged
        for: 15m  # one bad reading between good ones is no cause to call anyone
        labels: {severity: warning}
        annotations:
          summary: Engine {{ $labels.engine }} on {{ $labels.instance }} has no estimate, and may be in any state.
          page: *page
      - alert: EngineSilent
        # Not the held series: a gateway that is down is one alert, not one an engine.
        # An acknowledgement from before the silence does not answer for it.
        expr: >-
          ruld_silent{component=""} == 1 unless ruld_urgency < 0
          unless engine:ruld_acknowledged > ruld_last_seen_timestamp_seconds
        labels: {severity: warning}
        annotations:
          summary: Engine {{ $labels.engine }} on {{ $labels.instance }} has stopped sending readings.
          page: *page
      - alert: EngineSensorFailed
        expr: ruld_faulty_sensors{component=""} > 0 unless ruld_urgency < 0
        for: 1h  # a spike clears with the next reading
        labels: {severity: info}
        annotations:
          summary: Engine {{ $labels.engine }} on {{ $labels.instance }} has a missing, stuck or wild sensor.
          page: *page
      - alert: EngineClaimedTwice
        expr: count by (engine) (ruld_urgency{component=""} >= 0) > 1
        for: 10m  # time to retire an engine on the gateway that it has just left
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $value }} gateways estimate engine {{ $labels.engine }}. Their filters overlap,
            two engines share an id, or it moved and was not retired.

  - name: ruld-gateways
    rules:
      - alert: GatewayDown
        expr: up{job="ruld"} unless on (instance) ruld_engines
        for: 2m  # longer than a restart
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is down or still starting, so nothing watches its engines."
      - alert: NoGateways
        expr: absent(up{job="ruld"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Prometheus has no target in the job ruld.
      - alert: GatewayDegraded
        expr: ruld_online == 0 and on (instance) ruld_engines
        for: 2m  # longer than a broker's restart
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is not online. Its log says why."
      - alert: GatewayBehind
        expr: ruld_backlog_messages > 1000
        for: 10m  # catching up after an outage takes less
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is not keeping up with its readings."
      - alert: GatewayRejecting
        # A stray message now and then is normal; one in twenty is a broken feed.
        expr: >-
          sum by (instance) (increase(ruld_rejections_total[1h]))
          > 0.05 * sum by (instance) (increase(ruld_readings_total[1h])) + 3
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} rejects much of its input. Its rejected topic says why."
      - alert: GatewayDiskLow
        expr: ruld_disk_free_bytes < 1e9  # on a full disk the daemon takes no more readings
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has under 1 GB free for its journal."
      - alert: GatewayReloadFailed
        expr: ruld_reload_failed == 1
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refused a new model and still runs the old one."
      - alert: GatewayOnCpu
        expr: ruld_backend_fallback == 1  # where there is no GPU, set backend = "cpu"
        for: 5m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.instance }} could not use TensorRT and runs on the CPU."
      - alert: EnginesUnlisted
        expr: ruld_unlisted_engines > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} leaves its least urgent engines out of the metrics. Raise metrics_max_engines."

  - name: ruld-drift
    rules:
      - alert: UnknownRegimes
        # In the training data every cycle has a regime, so even one in twenty is new behaviour.
        expr: increase(ruld_unknown_regime_readings_total[6h]) > 0.05 * increase(ruld_readings_total[6h]) + 3
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Engines on {{ $labels.instance }} run in conditions that the model was not trained on.
      - alert: YoungEnginesDrifted
        # New engines like those in training score about 1. With fewer than three, one odd engine decides.
        expr: ruld_young_engine_distance > 3 and ruld_young_engines >= 3
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: New engines on {{ $labels.instance }} are unlike those in training. Check the sensors, or retrain.
