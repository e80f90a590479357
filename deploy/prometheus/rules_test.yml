# Each alert has a series that must fire it and one that must not.
rule_files: [rules.yml]
evaluation_interval: 1m

tests:
  - name: each priority raises its own alert
    interval: 1m
    input_series:
      - {series: 'ruld_urgency{instance="a", engine="ok"}', values: 0.01x90}
      - {series: 'ruld_urgency{instance="a", engine="warning"}', values: 3.02x90}
      - {series: 'ruld_urgency{instance="a", engine="unknown"}', values: 4.5x90}
      - {series: 'ruld_urgency{instance="a", engine="blip"}', values: 0.01x60 4.5x30}
      - {series: 'ruld_urgency{instance="a", engine="017"}', values: 5.1x90}
      - {series: 'ruld_silent{instance="a", engine="ok"}', values: 0x90}
      - {series: 'ruld_silent{instance="a", engine="warning"}', values: 1x90}
      - {series: 'ruld_faulty_sensors{instance="a", engine="ok"}', values: 1x90}
      - {series: 'ruld_faulty_sensors{instance="a", engine="blip"}', values: 0x60 1x30}
      - {series: 'up{job="ruld", instance="a"}', values: 1x90}
      - {series: 'ruld_engines{instance="a"}', values: 5x90}
    promql_expr_test:
      - expr: group by (alertname, engine) (ALERTS{alertstate="firing"})
        eval_time: 70m
        exp_samples:
          - {labels: '{alertname="EngineCritical", engine="017"}', value: 1}
          - {labels: '{alertname="EngineWarning", engine="warning"}', value: 1}
          - {labels: '{alertname="EngineUnknown", engine="unknown"}', value: 1}
          - {labels: '{alertname="EngineSilent", engine="warning"}', value: 1}
          - {labels: '{alertname="EngineSensorFailed", engine="ok"}', value: 1}

  - name: the engines of a gateway that is down stay listed, and a retired one does not
    interval: 1m
    input_series:
      - {series: 'up{job="ruld", instance="a"}', values: 1x10 0x59 1x20}
      - {series: 'ruld_engines{instance="a"}', values: 2x10 stale _x59 2x20}
      - {series: 'ruld_urgency{instance="a", engine="well"}', values: 0.25x10 stale _x59 0.25x20}
      - {series: 'ruld_urgency{instance="a", engine="worn"}', values: 5.25x10 stale}
      - {series: 'ruld_urgency{instance="a", engine="retired"}', values: 5.25x5 stale}
      - {series: 'ruld_rul_cycles{instance="a", engine="well"}', values: 120x10 stale}
      - {series: 'ruld_rul_cycles{instance="a", engine="worn"}', values: 9x10 stale}
      - {series: 'ruld_risk{instance="a", engine="well", horizon="30"}', values: 0.01x10 stale}
      - {series: 'ruld_risk{instance="a", engine="worn", horizon="30"}', values: 0.75x10 stale}
    promql_expr_test:
      - expr: engine:ruld_risk
        eval_time: 60m
        exp_samples:
          - {labels: 'engine:ruld_risk{instance="a", engine="worn", horizon="30"}', value: 0.75}
      - expr: engine:ruld_urgency
        eval_time: 60m
        exp_samples:
          - {labels: 'engine:ruld_urgency{instance="a", engine="well"}', value: 2}
          - {labels: 'engine:ruld_urgency{instance="a", engine="worn"}', value: 5.25}
      - expr: engine:ruld_rul_cycles
        eval_time: 60m
        exp_samples:
          - {labels: 'engine:ruld_rul_cycles{instance="a", engine="worn"}', value: 9}
      - expr: engine:ruld_urgency
        eval_time: 75m
        exp_samples:
          - {labels: 'engine:ruld_urgency{instance="a", engine="well"}', value: 0.25}
    alert_rule_test:
      - alertname: EngineCritical
        eval_time: 60m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, engine: worn}
            exp_annotations: {summary: "Engine worn on a is close to failure: about 9 cycles left.", page: ""}
      - alertname: GatewayDown
        eval_time: 60m
        exp_alerts:
          - exp_labels: {severity: critical, job: ruld, instance: a}
            exp_annotations: {summary: "a is down or still starting, so nothing watches its engines."}
      - {alertname: GatewayDown, eval_time: 12m, exp_alerts: []}
      - {alertname: GatewayDown, eval_time: 75m, exp_alerts: []}

  - name: an engine that is only being recorded raises nothing
    interval: 1m
    input_series:
      - {series: 'ruld_urgency{instance="a", engine="pump"}', values: -1x90}
      - {series: 'ruld_urgency{instance="b", engine="pump"}', values: -1x90}
      - {series: 'ruld_silent{instance="a", engine="pump"}', values: 1x90}
      - {series: 'ruld_faulty_sensors{instance="a", engine="pump"}', values: 14x90}
      - {series: 'up{job="ruld", instance="a"}', values: 1x90}
      - {series: 'ruld_engines{instance="a"}', values: 1x90}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 80m, exp_samples: []}

  - name: a warning stands through a blind spell, and is marked when it follows critical
    interval: 1m
    input_series:
      - {series: 'ruld_urgency{instance="a", engine="a b&c", page="https://gw/"}', values: 3 3 4.5 5 3 3 0 3}
      - {series: 'ruld_alert_level{instance="a", engine="a b&c", page="https://gw/"}', values: 1 1 1 2 1 1 0 1}
      - {series: 'ruld_rul_cycles{instance="a", engine="a b&c", page="https://gw/"}', values: 50 48.6 NaN 20 45 45 99 40}
    promql_expr_test:
      - expr: group by (alertname, after) (ALERTS{engine!=""})
        eval_time: 5m
        exp_samples: [{labels: '{alertname="EngineWarning", after="critical"}', value: 1}]
      - expr: group by (alertname, after) (ALERTS{engine!=""})
        eval_time: 7m
        exp_samples: [{labels: '{alertname="EngineWarning"}', value: 1}]
    alert_rule_test:
      - alertname: EngineWarning
        eval_time: 1m
        exp_alerts:
          - exp_labels: &warned {severity: warning, instance: a, engine: a b&c, page: "https://gw/"}
            exp_annotations:
              summary: "Engine a b&c on a needs maintenance planned: about 49 cycles left."
              page: https://gw/engines/a%20b%26c
      - alertname: EngineWarning
        eval_time: 2m
        exp_alerts:
          - exp_labels: *warned
            exp_annotations:
              summary: Engine a b&c on a needs maintenance planned.
              page: https://gw/engines/a%20b%26c

  - name: an acknowledged alert is quiet until it gets worse, also while its gateway is down
    interval: 1m
    input_series:
      - {series: 'up{job="ruld", instance="a"}', values: 1x4 0x3 1x3}
      - {series: 'ruld_engines{instance="a"}', values: 2x4 stale _x3 2x3}
      - {series: 'ruld_urgency{instance="a", engine="7"}', values: 3x4 stale _x3 5x3}
      - {series: 'ruld_acknowledged_timestamp_seconds{instance="a", engine="7"}', values: _ _ 120x2 stale}
      - {series: 'ruld_silent{instance="b", engine="answered"}', values: 1x12}
      - {series: 'ruld_last_seen_timestamp_seconds{instance="b", engine="answered"}', values: 10x12}
      - {series: 'ruld_acknowledged_timestamp_seconds{instance="b", engine="answered"}', values: 20x12}
      - {series: 'ruld_silent{instance="b", engine="since"}', values: 0x8 1x3}
      - {series: 'ruld_last_seen_timestamp_seconds{instance="b", engine="since"}', values: 30x12}
      - {series: 'ruld_acknowledged_timestamp_seconds{instance="b", engine="since"}', values: 20x12}
    promql_expr_test:
      - expr: &firing group by (alertname, engine, component) (ALERTS{engine!="", alertstate="firing"})
        eval_time: 1m
        exp_samples: [{labels: '{alertname="EngineWarning", engine="7"}', value: 1}]
      - {expr: *firing, eval_time: 3m, exp_samples: []}
      - {expr: *firing, eval_time: 8m, exp_samples: []}
      - expr: *firing
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="EngineCritical", engine="7"}', value: 1}
          - {labels: '{alertname="EngineSilent", engine="since"}', value: 1}

  - name: an engine that is at warning only because it is blind is not said to need maintenance
    interval: 1m
    input_series:
      - {series: 'ruld_urgency{instance="a", engine="blind"}', values: 4.5x20}
      - {series: 'ruld_alert_level{instance="a", engine="blind"}', values: 1x20}
      - {series: 'ruld_unproven{instance="a", engine="blind"}', values: 1x20}
    promql_expr_test:
      - {expr: *firing, eval_time: 20m, exp_samples: [{labels: '{alertname="EngineUnknown", engine="blind"}', value: 1}]}

  - name: each component raises its own alert, and its machine only what no component explains
    interval: 1m
    input_series:
      - {series: 'ruld_urgency{instance="a", engine="T1", kind="turbine"}', values: 5.2x20}
      - {series: 'ruld_urgency{instance="a", engine="T1", kind="turbine", component="gearbox"}', values: 5.1x20}
      - {series: 'ruld_urgency{instance="a", engine="T1", kind="turbine", component="bearing"}', values: 3.1x20}
      - {series: 'ruld_urgency{instance="a", engine="T2", kind="turbine"}', values: 5.2x20}
      - {series: 'ruld_blind{instance="a", engine="T2", kind="turbine"}', values: 1x20}
      - {series: 'ruld_urgency{instance="a", engine="T2", kind="turbine", component="gearbox"}', values: 0.1x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="EngineCritical", engine="T1", component="gearbox"}', value: 1}
          - {labels: '{alertname="EngineWarning", engine="T1", component="bearing"}', value: 1}
          - {labels: '{alertname="EngineCritical", engine="T2"}', value: 1}
          - {labels: '{alertname="EngineUnknown", engine="T2"}', value: 1}
    alert_rule_test:
      - alertname: EngineWarning
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, engine: T1, kind: turbine, component: bearing}
            exp_annotations: {summary: "Engine T1 on a, in its bearing, needs maintenance planned.", page: ""}

  - name: an engine that two gateways claim
    interval: 1m
    input_series:
      - {series: 'ruld_urgency{instance="a", engine="17"}', values: 0x20}
      - {series: 'ruld_urgency{instance="b", engine="17"}', values: 0x20}
      - {series: 'ruld_urgency{instance="b", engine="017"}', values: 0x20}
    alert_rule_test:
      - alertname: EngineClaimedTwice
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, engine: "17"}
            exp_annotations:
              summary: >-
                2 gateways estimate engine 17. Their filters overlap,
                two engines share an id, or it moved and was not retired.

  - name: a gateway with every fault, beside a sound one
    interval: 1m
    input_series:
      - {series: 'up{job="ruld", instance="bad"}', values: 1x70}
      - {series: 'ruld_engines{instance="bad"}', values: 9x70}
      - {series: 'ruld_online{instance="bad"}', values: 0x70}
      - {series: 'ruld_backlog_messages{instance="bad"}', values: 5000x70}
      - {series: 'ruld_readings_total{instance="bad"}', values: 0+10x70}
      - {series: 'ruld_rejections_total{instance="bad", reason="malformed"}', values: 0+2x70}
      - {series: 'ruld_unknown_regime_readings_total{instance="bad"}', values: 0+2x70}
      - {series: 'ruld_disk_free_bytes{instance="bad"}', values: 500000000x70}
      - {series: 'ruld_reload_failed{instance="bad"}', values: 1x70}
      - {series: 'ruld_backend_fallback{instance="bad"}', values: 1x70}
      - {series: 'ruld_unlisted_engines{instance="bad"}', values: 4x70}
      - {series: 'ruld_young_engine_distance{instance="bad"}', values: 4x70}
      - {series: 'ruld_young_engines{instance="bad"}', values: 3x70}
      - {series: 'up{job="ruld", instance="good"}', values: 1x70}
      - {series: 'ruld_engines{instance="good"}', values: 9x70}
      - {series: 'ruld_online{instance="good"}', values: 1x63 0x7}
      - {series: 'ruld_backlog_messages{instance="good"}', values: 0x60 5000x10}
      - {series: 'ruld_readings_total{instance="good"}', values: 0+100x70}
      - {series: 'ruld_rejections_total{instance="good", reason="malformed"}', values: 0+1x70}
      - {series: 'ruld_unknown_regime_readings_total{instance="good"}', values: 0+1x70}
      - {series: 'ruld_disk_free_bytes{instance="good"}', values: 9000000000x70}
      - {series: 'ruld_reload_failed{instance="good"}', values: 0x70}
      - {series: 'ruld_backend_fallback{instance="good"}', values: 0x70}
      - {series: 'ruld_unlisted_engines{instance="good"}', values: 0x70}
      - {series: 'ruld_young_engine_distance{instance="good"}', values: 4x70}
      - {series: 'ruld_young_engines{instance="good"}', values: 1x70}
    promql_expr_test:
      - expr: group by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 65m
        exp_samples:
          - {labels: '{alertname="GatewayDegraded", instance="bad"}', value: 1}
          - {labels: '{alertname="GatewayBehind", instance="bad"}', value: 1}
          - {labels: '{alertname="GatewayRejecting", instance="bad"}', value: 1}
          - {labels: '{alertname="GatewayDiskLow", instance="bad"}', value: 1}
          - {labels: '{alertname="GatewayReloadFailed", instance="bad"}', value: 1}
          - {labels: '{alertname="GatewayOnCpu", instance="bad"}', value: 1}
          - {labels: '{alertname="EnginesUnlisted", instance="bad"}', value: 1}
          - {labels: '{alertname="UnknownRegimes", instance="bad"}', value: 1}
          - {labels: '{alertname="YoungEnginesDrifted", instance="bad"}', value: 1}

  - name: no target at all
    interval: 1m
    input_series:
      - {series: 'up{job="node"}', values: 1x10}
    alert_rule_test:
      - alertname: NoGateways
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, job: ruld}
            exp_annotations: {summary: Prometheus has no target in the job ruld.}
