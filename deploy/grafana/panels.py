"""The parts that the dashboards are made of."""

from string import ascii_uppercase

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, table, timeseries
from grafana_foundation_sdk.models import common as styles
from grafana_foundation_sdk.models import dashboard as schema
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

from ruld.views.status import Priority

DATASOURCE = schema.DataSourceRef(type_val="prometheus", uid="${datasource}")
PRIORITY_COLOURS = {
    Priority.RECORDING: "blue",
    Priority.OK: "green",
    Priority.DEGRADING: "yellow",
    Priority.SILENT: "purple",
    Priority.WARNING: "orange",
    Priority.UNKNOWN: "dark-purple",
    Priority.CRITICAL: "red",
}
# Grafana paints a panel with no data in its lowest threshold's colour, which is green unless told.
NEUTRAL = "text"


def query(expression, legend=""):
    return prometheus.Dataquery().datasource(DATASOURCE).expr(expression).legend_format(legend)


def thresholds(*steps):
    """Pairs of a value and the colour from there up."""
    rising = [schema.Threshold(value=value, color=colour) for value, colour in ((None, NEUTRAL), *steps)]
    return dashboard.ThresholdsConfig().mode(schema.ThresholdsMode.ABSOLUTE).steps(rising)


def not_a_number(text):
    result = schema.ValueMappingResult(text=text, color=PRIORITY_COLOURS[Priority.UNKNOWN])
    match = schema.SpecialValueMatch.NULL_AND_NAN
    return schema.SpecialValueMap(options=schema.DashboardSpecialValueMapOptions(match=match, result=result))


def words(*meanings):
    """Pairs of a word and a colour, for the values 0, 1, and so on."""
    options = {
        str(value): schema.ValueMappingResult(text=text, color=colour)
        for value, (text, colour) in enumerate(meanings)
    }
    return [schema.ValueMap(options=options), not_a_number("unknown")]


def priorities():
    """The word for the whole part of an urgency."""
    ranges = [
        schema.DashboardRangeMapOptions(
            from_val=priority.value,
            to=priority.value + 0.9,
            result=schema.ValueMappingResult(text=priority.word, color=colour),
        )
        for priority, colour in PRIORITY_COLOURS.items()
    ]
    return [*(schema.RangeMap(options=options) for options in ranges), not_a_number("unknown")]


def figure(title, expression, width=4):
    """The present value. The query is an instant one, so that an old value is never shown as current."""
    return (
        stat.Panel()
        .title(title)
        .datasource(DATASOURCE)
        .span(width)
        .height(4)
        .with_target(query(expression).instant().ref_id("A"))
        .reduce_options(common.ReduceDataOptions().calcs(["last"]))
        .color_mode(styles.BigValueColorMode.VALUE)
        .thresholds(thresholds())
        .no_value("no data")
    )


def chart(title, lines, unit="short", width=8, height=7):
    """`lines` maps each legend to its query."""
    legend = common.VizLegendOptions().show_legend(True).placement(styles.LegendPlacement.BOTTOM)
    panel = timeseries.Panel().title(title).datasource(DATASOURCE).span(width).height(height)
    for reference, (name, expression) in zip(ascii_uppercase, lines.items(), strict=False):
        panel.with_target(query(expression, name).range().ref_id(reference))
    return panel.unit(unit).min(0).legend(legend.display_mode(styles.LegendDisplayMode.LIST))


def listing(title, labels, columns, height):
    """A row for each set of labels. `labels` maps labels to headings, `columns` headings to queries.

    The first column must have every row.
    """
    panel = table.Panel().title(title).datasource(DATASOURCE).span(24).height(height)
    headings, by, first = dict(labels), f"by ({', '.join(labels)})", next(iter(columns.values()))
    for reference, (heading, expression) in zip(ascii_uppercase, columns.items(), strict=False):
        # Rows merge only where all their labels agree, the metric's name among them. Every column has every
        # row: one with none has no labels, and Grafana then compares each row with all the others.
        merged = f"max {by} ({expression})" + ("" if expression == first else f" or max {by} ({first}) * NaN")
        panel.with_target(query(merged).instant().format(PromQueryFormat.TABLE).ref_id(reference))
        headings[f"Value #{reference}" if len(columns) > 1 else "Value"] = heading
    layout = {
        "excludeByName": {"Time": True},
        "indexByName": {name: index for index, name in enumerate(headings)},
        "renameByName": headings,
    }
    for step, options in (("merge", {}), ("organize", layout)):
        panel.with_transformation(schema.DataTransformerConfig(id_val=step, options=options))
    for heading in labels.values():
        style(panel, heading, {"filterable": True}, unit="string")  # or 017 would show as 17
    return panel.thresholds(thresholds()).mappings([not_a_number(" ")])


def style(panel, name, custom=None, **standard):
    """Set options for one column or line."""
    options = standard | {f"custom.{key}": value for key, value in (custom or {}).items()}
    values = [schema.DynamicConfigValue(id_val=key, value=value) for key, value in options.items()]
    return panel.override_by_name(name, values)


def colour_cells(panel, heading, mappings):
    return style(
        panel, heading, {"cellOptions": styles.TableColoredBackgroundCellOptions()}, mappings=mappings
    )


def link_cells(panel, heading, uid, variable):
    url = f"/d/{uid}?var-datasource=${{datasource}}&var-{variable}=${{__value.raw:percentencode}}"
    return style(panel, heading, links=[{"title": f"Open this {variable}", "url": url}])


def label_variable(name, selector, label):
    return (
        dashboard.QueryVariable(name)
        .label(name.capitalize())
        .datasource(DATASOURCE)
        .query(f"label_values({selector}, {label})")
        .refresh(schema.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(schema.VariableSort.ALPHABETICAL_ASC)
    )


def page(uid, title, variables, since, panels):
    others = dashboard.DashboardLink("ruld").type(schema.DashboardLinkType.DASHBOARDS).tags(["ruld"])
    others.placement(None)  # above the panels, where the SDK's default would hide the links in a menu
    source = dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus")
    board = dashboard.Dashboard(title).uid(uid).tags(["ruld"]).link(others).time(since, "now").refresh("1m")
    board.with_variable(source.current(schema.VariableOption(text="ruld", value="ruld-prometheus")))
    for variable in variables:
        board.with_variable(variable)
    for number, panel in enumerate(panels, start=1):
        board.with_panel(panel.id(number))
    return board.build()
