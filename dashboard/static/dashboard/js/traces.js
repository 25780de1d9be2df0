// Converts the lines of a figure (see dashboard/charts/figures.py) to plotly traces.
// Value i of a line covers the interval [edges[i], edges[i + 1]).

const BAR_WIDTH_FRACTION = 0.8;
const DENSE_VALUE_COUNT = 60;
const MAX_ISOLATED_RUN_LENGTH = 4;

export function getColour(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}

// plotly interprets some HTML tags in labels, including links.
function escapeHtml(text) {
  return text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}

function truncateText(text, length) {
  return text.length > length ? `${text.slice(0, length - 1)}…` : text;
}

function buildBaseTrace(line) {
  return { yaxis: line.right_axis ? "y2" : "y" };
}

// The last value before a gap extends to the end of its interval, so that a single sample is visible.
function buildStepPoints(values, edges) {
  const x = [];
  const y = [];
  values.forEach((value, index) => {
    x.push(edges[index]);
    y.push(value);
    if (value !== null && (values[index + 1] ?? null) === null) {
      x.push(edges[index + 1] - 1);
      y.push(value);
    }
  });
  return { x, y };
}

// plotly's fill would span gaps, so each contiguous run becomes a separate polygon.
function buildAreaOutline({ x, y }) {
  const shape = { x: [], y: [] };
  y.forEach((value, index) => {
    if (value === null) return;
    const heights = [value];
    if ((y[index - 1] ?? null) === null) heights.unshift(0);
    if ((y[index + 1] ?? null) === null) heights.push(0, null);
    shape.x.push(...heights.map(() => x[index]));
    shape.y.push(...heights);
  });
  return shape;
}

// In a long period, a short run between two gaps is too narrow to see without a marker.
function buildIsolatedMarkers(line, edges) {
  const isGap = (index) => (line.values[index] ?? null) === null;
  const isIsolated = (index) => !isGap(index) && isGap(index - 1) && isGap(index + MAX_ISOLATED_RUN_LENGTH);
  const isolatedIndexes = [...line.values.keys()].filter(isIsolated);
  if (!isolatedIndexes.length || line.values.length <= DENSE_VALUE_COUNT) return [];
  const appearance = { mode: "markers", cliponaxis: false, marker: { color: getColour(line.colour), size: 5 } };
  const points = { x: isolatedIndexes.map((index) => edges[index]), y: isolatedIndexes.map((index) => line.values[index]) };
  return [{ ...points, ...appearance }];
}

function buildStepTraces(line, { edges }) {
  const points = buildStepPoints(line.values, edges);
  const shared = { ...buildBaseTrace(line), mode: "lines" };
  const stroke = { color: getColour(line.colour), width: line.colour === "allocated" ? 2 : 1.5, shape: "hv" };
  const traces = [{ ...shared, ...points, line: stroke }, ...buildIsolatedMarkers(line, edges)];
  if (line.style !== "area") return traces;
  const fill = { fill: "toself", fillcolor: `${stroke.color}38`, line: { width: 0, shape: "hv" } };
  return [...traces, { ...shared, ...buildAreaOutline(points), ...fill }];
}

function buildLayerTraces(line, { edges }) {
  const fill = getColour(line.colour);
  const appearance = { mode: "lines", stackgroup: "all", fillcolor: fill, line: { width: 0, shape: "hv", color: fill } };
  return [{ ...buildBaseTrace(line), ...buildStepPoints(line.values, edges), ...appearance }];
}

function computeMidpoints(edges) {
  return edges.slice(1).map((end, index) => (edges[index] + end) / 2);
}

function buildDotTraces(line, { edges }) {
  const appearance = {
    mode: "lines+markers",
    cliponaxis: false,
    line: { color: getColour(line.colour), width: 1.5 },
    marker: { size: line.values.length > DENSE_VALUE_COUNT ? 2 : 6 },
  };
  return [{ ...buildBaseTrace(line), x: computeMidpoints(edges), y: line.values, ...appearance }];
}

function buildBarTraces(line, { edges, lines }) {
  const groupedLines = line.style === "bar" ? lines.filter((other) => other.style === "bar") : [line];
  const period = (edges.at(-1) - edges[0]) / line.values.length;
  const width = (period / groupedLines.length) * (line.values.length > DENSE_VALUE_COUNT ? 1 : BAR_WIDTH_FRACTION);
  const centreOffset = (groupedLines.indexOf(line) - groupedLines.length / 2) * width;
  const position = { x: computeMidpoints(edges), offset: centreOffset };
  const isBackground = lines.some((other) => other.style === "dots");
  const marker = { color: `${getColour(line.colour)}${isBackground ? "55" : ""}`, line: { width: 0 } };
  return [{ ...buildBaseTrace(line), ...position, type: "bar", y: line.values, width, marker }];
}

const TRACE_BUILDERS = {
  line: buildStepTraces,
  area: buildStepTraces,
  layer: buildLayerTraces,
  dots: buildDotTraces,
  bar: buildBarTraces,
  stacked_bar: buildBarTraces,
};

export function buildTimeTraces(figure) {
  return figure.lines.flatMap((line) => TRACE_BUILDERS[line.style](line, figure));
}

// Each line holds one percentage, drawn as a horizontal bar.
export function buildShareTraces({ lines }) {
  const bars = {
    type: "bar",
    orientation: "h",
    x: lines.map((line) => line.values[0]),
    y: lines.map((_, index) => index),
    marker: { color: lines.map((line) => getColour(line.colour)), line: { width: 0 } },
    text: lines.map((line) => escapeHtml(line.text)),
    textposition: "outside",
    cliponaxis: false,
  };
  return [bars];
}

export function buildShareLabels({ lines }) {
  return lines.map((line) => escapeHtml(truncateText(line.label, 22)));
}
