// Draws the charts that Python laid out. Labels are escaped for Plotly, which would read tags and TeX in them.
"use strict";

const CONFIG = { responsive: true, displaylogo: false, modeBarButtons: [["zoom2d", "pan2d", "resetScale2d"]] };
const literal = (label) => label.replace(/[&<>$]/g, (character) => `&#${character.charCodeAt(0)};`);
const MOST_TICKS = 30;
let plotly;

// `onPoint` gets the `customdata` of a point that is clicked. Only the latest chart asked for is drawn.
async function draw(figure, chart, title, onPoint) {
  const place = Object.assign(find(".chart", figure), { latest: chart });
  place.style.height = `${chart.layout.height}px`;
  place.style.minWidth = `${chart.layout.meta?.least_width ?? 0}px`;
  plotly ??= inflate(find("#plotly").textContent)
    .text()
    .then((code) => document.head.append(element("script", code)));
  await plotly;
  if (place.latest !== chart) return;
  await Plotly.newPlot(place, chart.data, chart.layout, CONFIG);
  place.on("plotly_click", ({ points: [point] }) => point.customdata !== undefined && onPoint?.(point.customdata));
  for (const button of figure.querySelectorAll(".save")) button.onclick = () => save(place, title, button.value);
}

function save(place, title, format) {
  const layout = structuredClone(place.layout);
  const heading = { text: literal(title), subtitle: { text: literal(SCREEN) } };
  layout.title = { ...heading, x: 0.02, y: 1, yanchor: "top", pad: { t: 28 } };
  layout.margin.t += 60;
  const size = { width: Math.max(place.clientWidth, 640), height: layout.height + 60, scale: format === "png" ? 2 : 1 };
  return Plotly.downloadImage({ data: place.data, layout }, { format, filename: fileName(title), ...size });
}

// A chart whose traces name their columns in `meta`, filled with `rows`, as `charts.filled` does in Python.
function filled(empty, table, rows) {
  const chart = structuredClone(empty);
  const { order = [], row_height = 0, across } = chart.layout.meta;
  const values = (key, own) => Array.from(own, (row) => table.columns[key].at(row));
  const drawn = (value) => (typeof value === "string" ? literal(value) : value);
  rows = table.sort(rows, order);
  chart.layout.height += row_height * rows.length;
  if (across) {
    const named = rows.length <= MOST_TICKS;
    Object.assign(chart.layout.xaxis, { categoryarray: values(across, rows).map(drawn), showticklabels: named });
    if (named) chart.layout.height += 90;
  }
  for (const trace of chart.data) {
    const own = table.where(trace.meta.where, rows);
    for (const [name, key] of Object.entries(trace.meta.columns)) {
      if (name === "error_y") trace.error_y.array = values(key, own);
      else trace[name] = name === "customdata" ? values(key, own) : values(key, own).map(drawn);
    }
  }
  return chart;
}
