# Test with: promtool test rules rules_test.yml
# The whole part of ruld_urgency is 0 ok, 1 degrading, 2 silent, 3 warning, 4 unknown, 5 critical.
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

      # The daemon has applied its hysteresis, so these two need no waiting time.
      - alert: EngineCritical
        expr: engine:ruld_urgency >= 5
        labels: {severity: critical}
        annotations:
          summary: Engine {{ $labels.engine }} on {{ $labels.instance }} is close to failure.
      - alert: EngineWarning
        expr: engine:ruld_urgency >= 3 < 4
        labels: {severity: warning}
        annotations:
          summary: Engine {{ $labels.engine }} on {{ $labels.instance }} needs maintenance planned.
      - alert: EngineUnknown
        expr: engine:ruld_urgency >= 4 < 5
        for: 15m  # one bad reading between good ones is no cause to call anyone
        labels: {severity: warning}
        annotations:
          summary: Engine {{ $labels.engine }} on {{ $labels.instance }} has no estimate, and may be in any state.
      - alert: EngineSilent
        expr: ruld_silent == 1  # not the held series: a gateway that is down is one alert, not one an engine
        labels: {severity: warning}
        annotations:
          summary: Engine {{ $labels.engine }} on {{ $labels.instance }} has stopped sending readings.
      - alert: EngineSensorFailed
        expr: ruld_faulty_sensors > 0
        for: 1h  # a spike clears with the next reading
        labels: {severity: info}
        annotations:
          summary: Engine {{ $labels.engine }} on {{ $labels.instance }} has a missing, stuck or wild sensor.
      - alert: EngineClaimedTwice
        expr: count by (engine) (ruld_urgency) > 1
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
