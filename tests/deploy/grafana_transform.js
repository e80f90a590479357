// Runs a table panel's transformations with Grafana's own code.
// It reads {transformations, results}, with Prometheus's answer to each query, and prints each table's rows.

// As much of a browser as the package needs. Its one dependency that wants more is loaded before that.
require("react-use");
globalThis.window = { addEventListener() {}, localStorage: { getItem: () => null } };
const grafana = require("@grafana/data");

grafana.standardTransformersRegistry.setInit(() =>
  Object.values(grafana.standardTransformers)
    .filter((each, place, all) => all.findIndex((other) => other.id === each.id) === place)
    .map((transformation) => ({ id: transformation.id, name: transformation.id, transformation })),
);

// The frame that Grafana's Prometheus data source makes of an instant query in table format.
function frame([refId, series], _, all) {
  const labels = [...new Set(series.flatMap((each) => Object.keys(each.labels)))].sort();
  const value = all.length > 1 ? `Value #${refId}` : "Value";
  const fields = [
    { name: "Time", type: "time", values: series.map(() => 0) },
    ...labels.map((name) => ({ name, type: "string", values: series.map((each) => each.labels[name] ?? "") })),
    { name: value, type: "number", values: series.map((each) => Number(each.value)) },
  ];
  return grafana.toDataFrame({ refId, fields });
}

const rows = (table) =>
  Array.from({ length: table.length }, (_, row) =>
    Object.fromEntries(table.fields.map((field) => [field.config.displayName ?? field.name, field.values[row]])),
  );
const { transformations, results } = JSON.parse(require("fs").readFileSync(0, "utf8"));
grafana
  .transformDataFrame(transformations, Object.entries(results).map(frame))
  .subscribe((tables) => console.log(JSON.stringify(tables.map(rows))));
