"""Writes the dashboards. From the repository's root: python -m deploy.grafana.build"""

from pathlib import Path

from grafana_foundation_sdk.builders.common import TableSortByFieldState
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models.common import LineInterpolation
from grafana_foundation_sdk.models.dashboard import VariableOption, VariableSort

from deploy.grafana.panels import (
    PRIORITY_COLOURS,
    chart,
    colour_cells,
    figure,
    label_variable,
    link_cells,
    listing,
    not_a_number,
    page,
    priorities,
    style,
    thresholds,
    words,
)
from ruld.views.status import Priority

FOLDER = Path(__file__).parent / "dashboards"
GATEWAYS = '{instance=~"$gateway"}'
TARGETS = '{job="ruld", instance=~"$gateway"}'
# Grafana quotes the id, and the match is exact, so no id is read as a pattern or as part of the query.
ENGINE = '{engine=${engine:doublequote}, component=""}'
COMPONENTS = '{engine=${engine:doublequote}, component!=""}'
MACHINES = '{instance=~"$gateway", kind=~"$kind", component=""}'
ANSWERING = f"(group by (instance) (ruld_engines{GATEWAYS}) or 0 * group by (instance) (up{TARGETS}))"


def several(variable, everything):
    chosen = VariableOption(text="All", value="$__all")
    return variable.multi(True).include_all(True).all_value(everything).current(chosen)


def gateway_variable():
    return several(label_variable("gateway", 'up{job="ruld"}', "instance"), ".+")


def fleet():
    urgency = f"engine:ruld_urgency{MACHINES}"
    # As on the page, a worn engine that cannot be seen is counted under both.
    also = {
        Priority.SILENT: f"(ruld_silent{MACHINES} == 1 and {urgency} >= 3) or ",
        Priority.UNKNOWN: f"ruld_blind{MACHINES} or ",
    }
    counts = [
        figure(
            priority.name.capitalize(), f"sum({also.get(priority, '')}floor({urgency}) == bool {priority:d})"
        )
        .span(2 if priority <= Priority.DEGRADING else 3)
        .thresholds(thresholds((1, PRIORITY_COLOURS[priority])))
        for priority in reversed(Priority)
    ]
    offline = f"sum(1 - (max by (instance) (ruld_online{GATEWAYS}) or 0 * group by (instance) (up{TARGETS})))"
    blind_spots = [
        figure("Gateways offline", offline, 3).thresholds(thresholds((1, "red"))),
        figure("Engines not listed", f"sum(ruld_unlisted_engines{GATEWAYS})", 3)
        .description("The least urgent engines, past a daemon's metrics_max_engines.")
        .thresholds(thresholds((1, "red"))),
    ]
    estimates = {
        "Low": f"engine:ruld_rul_low_cycles{MACHINES}",
        "Cycles left": f"engine:ruld_rul_cycles{MACHINES}",
        "High": f"engine:ruld_rul_high_cycles{MACHINES}",
    }
    columns = {
        "Priority": urgency,
        **estimates,
        "Days left": f"engine:ruld_time_left_seconds{MACHINES} / 86400",
        "Risk": f'engine:ruld_risk{MACHINES[:-1]}, horizon="$horizon"}}',
        "Anomaly": f"engine:ruld_anomaly{MACHINES}",
        "Acknowledged": f"1000 * engine:ruld_acknowledged{MACHINES}",
        "Faulty sensors": f"ruld_faulty_sensors{MACHINES}",
        "Data age": f"time() - engine:ruld_last_seen_timestamp_seconds{MACHINES}",
    }
    labels = {"engine": "Engine", "kind": "Kind", "instance": "Gateway"}
    worklist = listing("Worklist", labels, columns, height=22)
    worklist.description(
        "Most urgent first. Low and High bound the 90% interval; near the model's cap, read them as "
        "'at least'. Risk is the chance of failure within the horizon chosen above, in cycles. "
        "The engines of a gateway that is down stay, as silent or worse."
    )
    worklist.sort_by([TableSortByFieldState().display_name("Priority").desc(True)])
    colour_cells(worklist, "Priority", priorities())
    link_cells(worklist, "Engine", "ruld-engine", "engine")
    link_cells(worklist, "Gateway", "ruld-gateways", "gateway")
    style(worklist, "Data age", unit="s", decimals=0)
    for heading in estimates:
        style(worklist, heading, decimals=0, mappings=[not_a_number("no figure")])
    style(worklist, "Days left", decimals=0)
    style(worklist, "Risk", unit="percentunit", decimals=0)
    style(worklist, "Anomaly", decimals=1)
    style(worklist, "Acknowledged", unit="dateTimeFromNow")
    kind = several(label_variable("kind", "engine:ruld_urgency", "kind"), ".*")  # which no label fits too
    horizon = label_variable("horizon", "engine:ruld_risk", "horizon").sort(VariableSort.NUMERICAL_ASC)
    panels = [*counts, *blind_spots, worklist, *track_record()]
    return page("ruld-fleet", "Fleet worklist", [gateway_variable(), kind, horizon], "now-6h", panels)


def track_record():
    results = {"in_time": "Failures warned in time", "late": "Warned late", "never_warned": "Never warned"}
    return [
        *(
            figure(title, f'sum(ruld_track_failures{{instance=~"$gateway", result="{result}"}})')
            for result, title in results.items()
        ),
        figure("Warned needlessly", f"sum(ruld_track_needless_alerts{GATEWAYS})"),
        figure("Median lead, cycles", f"min(ruld_track_median_lead_cycles{GATEWAYS})").description(
            "Of the gateway where it is shortest."
        ),
        figure("The interval held", f"min(ruld_track_coverage_ratio{GATEWAYS})")
        .unit("percentunit")
        .description("Of the gateway where it held least. It promises 90%."),
        figure(
            "Alerts a machine-year",
            f"sum(ruld_track_alerts{GATEWAYS}) / sum(ruld_track_watched_seconds{GATEWAYS}) * 86400 * 365.25",
        ).decimals(1),
        figure("Alerts accepted as normal", f"sum(ruld_track_accepted_alerts{GATEWAYS})"),
    ]


def engine():
    # Where two gateways claim the engine, the worse news is shown.
    low, rul, high = (f"min(ruld_rul{bound}_cycles{ENGINE})" for bound in ("_low", "", "_high"))
    band = chart(
        "Cycles left, with the 90% interval", {"high": high, "low": low, "estimate": rul}, "none", 24, 12
    )
    band.description("A break in the line means no estimate. Near the model's cap, read it as 'at least'.")
    blue = {"mode": "fixed", "fixedColor": "blue"}
    style(band, "high", {"fillBelowTo": "low", "fillOpacity": 25, "lineWidth": 0}, color=blue)
    style(band, "low", {"lineWidth": 0}, color=blue)
    style(band, "estimate", {"lineWidth": 2}, color=blue)
    urgency = f"max(engine:ruld_urgency{ENGINE})"
    as_in_worklist = f"min(engine:ruld_rul_cycles{ENGINE})"
    levels = words(("ok", "green"), ("warning", "orange"), ("critical", "red"))
    steps = [
        chart("Priority", {"priority": f"floor({urgency})"})
        .mappings(priorities())
        .min(Priority.RECORDING.value)
        .max(Priority.CRITICAL.value),
        chart("Operating regime", {"regime": f"max(ruld_regime{ENGINE})"}),
        chart("Faulty sensors", {"missing, stuck or wild": f"max(ruld_faulty_sensors{ENGINE})"}),
    ]
    bounds = {"high": "_high", "estimate": "", "low": "_low"}
    outlook = [
        chart(
            "Risk of failure",
            {"within {{horizon}} cycles": f"max by (horizon) (ruld_risk{ENGINE})"},
            "percentunit",
        ).max(1),
        chart(
            "Days left",
            {name: f"min(ruld_time_left{bound}_seconds{ENGINE}) / 86400" for name, bound in bounds.items()},
        ),
        chart("Anomaly", {"anomaly": f"max(ruld_anomaly{ENGINE})"}).description(
            "By default, 1 is a warning."
        ),
        chart(
            "Suspect sensor, against what was expected",
            {
                "{{sensor}} reads": f"max by (sensor) (ruld_suspect_reads{ENGINE})",
                "{{sensor}} expected": f"max by (sensor) (ruld_suspect_expected{ENGINE})",
            },
            "none",
            width=12,
        ).min(None),
        chart(
            "Cycles left of each component",
            {"{{component}}": f"min by (component) (ruld_rul_cycles{COMPONENTS})"},
            "none",
            width=12,
        ),
    ]
    panels = [
        figure("Priority", urgency).mappings(priorities()),
        figure("Cycles left", as_in_worklist).decimals(0).mappings([not_a_number("no figure")]),
        figure("Alert", f"max(ruld_alert_level{ENGINE})").mappings(levels),
        figure("Cycle", f"max(ruld_cycle{ENGINE})").unit("none"),
        figure("Data age", f"time() - max(engine:ruld_last_seen_timestamp_seconds{ENGINE})").unit("s"),
        figure("Gateways that claim it", f"count(engine:ruld_urgency{ENGINE})").thresholds(
            thresholds((2, "red"))
        ),
        band,
        *outlook,
        *(panel.decimals(0).line_interpolation(LineInterpolation.STEP_AFTER) for panel in steps),
    ]
    return page(
        "ruld-engine", "Engine", [label_variable("engine", "engine:ruld_urgency", "engine")], "now-7d", panels
    )


def gateways():
    def rate(metric):
        return f"rate({metric}{GATEWAYS}[$__rate_interval])"

    def each(title, expression, unit="short"):
        return chart(title, {"{{instance}}": expression}, unit)

    columns = {
        "Daemon": f"max by (instance) (ruld_online{GATEWAYS} + 1) * {ANSWERING} or {ANSWERING}",
        "Broker": f"ruld_broker_connected{GATEWAYS}",
        "Engines": f"ruld_engines{GATEWAYS}",
        "Backlog": f"ruld_backlog_messages{GATEWAYS}",
        "Journal": f"ruld_journal_bytes{GATEWAYS}",
        "Free disk": f"ruld_disk_free_bytes{GATEWAYS}",
    }
    overview = listing("Gateways", {"instance": "Gateway"}, columns, height=9)
    overview.sort_by([TableSortByFieldState().display_name("Daemon").desc(False)])
    colour_cells(overview, "Daemon", words(("down", "red"), ("degraded", "orange"), ("online", "green")))
    colour_cells(overview, "Broker", words(("disconnected", "red"), ("connected", "green")))
    for heading in ("Journal", "Free disk"):
        style(overview, heading, unit="decbytes")
    labels = {"instance": "Gateway", "model": "Model", "backend": "Back end", "version": "Version"}
    columns = {
        "TensorRT": f"ruld_info{GATEWAYS} * on (instance) group_left ruld_backend_fallback",
        "Last reload": f"ruld_info{GATEWAYS} * on (instance) group_left ruld_reload_failed",
    }
    software = listing("Models and back ends", labels, columns, height=7)
    colour_cells(software, "TensorRT", words(("as configured", "green"), ("fell back to the CPU", "orange")))
    colour_cells(software, "Last reload", words(("no fault", "green"), ("refused", "red")))
    rejections = f"sum by (reason) ({rate('ruld_rejections_total')})"
    panels = [
        overview,
        each("Readings", rate("ruld_readings_total"), "cps"),
        chart("Rejections by reason", {"{{reason}}": rejections}, "cps"),
        each(
            "Latency, 99th percentile",
            f"histogram_quantile(0.99, {rate('ruld_latency_seconds_bucket')})",
            "s",
        ),
        each("Messages a batch", f"{rate('ruld_batch_messages_sum')} / {rate('ruld_batch_messages_count')}"),
        each("Backlog", f"ruld_backlog_messages{GATEWAYS}"),
        each("Free disk", f"ruld_disk_free_bytes{GATEWAYS}", "decbytes"),
        each("Memory", f"ruld_process_resident_memory_bytes{GATEWAYS}", "decbytes"),
        each(
            "Drift: readings in an unknown regime",
            f"{rate('ruld_unknown_regime_readings_total')} / {rate('ruld_readings_total')}",
            "percentunit",
        ),
        each(
            "Drift: young engines' distance from training", f"ruld_young_engine_distance{GATEWAYS}"
        ).description(
            "About 1 for engines like those in training. In old engines, wear would look like drift."
        ),
        software,
    ]
    return page("ruld-gateways", "Gateway health", [gateway_variable()], "now-6h", panels)


def render():
    """Each file's name and text."""
    encoder = JSONEncoder(sort_keys=True, indent=1)
    return {f"{build.__name__}.json": encoder.encode(build()) + "\n" for build in (fleet, engine, gateways)}


if __name__ == "__main__":
    for name, text in render().items():
        (FOLDER / name).write_text(text)
