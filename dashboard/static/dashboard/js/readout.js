// Shows the values of the interval under the pointer or the keyboard cursor.
// plotly's hover picks the nearest point, which in the right half of a step is the start of the next one.

import { createElement, createSwatch, filterVisibleLines } from "./legend.js";
import { resetZoom, zoomTo } from "./zoom.js";

const MINUTE_MS = 60000;
const DAY_MS = 86400000;
const PAGE_STEP_FRACTION = 0.1;
const cursorIndexes = new WeakMap();

function clamp(value, minimum, maximum) {
  return Math.max(minimum, Math.min(maximum, value));
}

function formatInterval(start, end) {
  const [startText, endText, lastText] = [start, end, end - 1].map((time) => new Date(time).toISOString().replace("T", " "));
  if (start % DAY_MS === 0 && end % DAY_MS === 0) {
    return startText.slice(0, 10) + (end - start > DAY_MS ? ` to ${lastText.slice(0, 10)}` : "");
  }
  const length = end - start < MINUTE_MS ? 19 : 16;
  return `${startText.slice(0, length)} to ${endText.slice(end - start < DAY_MS ? 11 : 0, length)}`;
}

function createValueRow(line, text) {
  return createElement("div", "", createSwatch(line), `${line.label}: `, createElement("b", "", text));
}

function createRows(figure, index) {
  if (!figure.edges) return [createValueRow(figure.lines[index], figure.lines[index].text)];
  const measuredLines = filterVisibleLines(figure).filter((line) => line.values[index] !== null);
  const isGap = figure.lines.every((line) => line.values[index] === null);
  return [
    createElement("div", "muted", formatInterval(figure.edges[index], figure.edges[index + 1])),
    ...measuredLines.map((line) => createValueRow(line, `${line.values[index].toLocaleString("en-US")} ${line.unit}`)),
    ...(isGap ? [createElement("div", "", "Not measured")] : []),
  ];
}

function getPlotArea(plot) {
  return plot.querySelector(".nsewdrag").getBoundingClientRect();
}

function showValues(plot, figure, index, footer) {
  const body = plot.parentElement;
  const [readout, cursor] = [".readout", ".chart-cursor"].map((selector) => body.querySelector(selector));
  cursorIndexes.set(plot, index);
  readout.replaceChildren(...createRows(figure, index), ...(footer ? [footer] : []));
  const [area, origin] = [getPlotArea(plot), body.getBoundingClientRect()];
  const { edges } = figure;
  const [left, right] = edges ? [index, index + 1].map((edge) => (edges[edge] - edges[0]) / (edges.at(-1) - edges[0])) : [0, 0];
  readout.classList.toggle("align-left", left > 0.5);
  readout.style.top = `${area.top - origin.top}px`;
  cursor.hidden = !edges;
  Object.assign(cursor.style, {
    top: `${area.top - origin.top}px`,
    left: `${area.left - origin.left + left * area.width}px`,
    width: `${Math.max(1, (right - left) * area.width)}px`,
    height: `${area.height}px`,
  });
}

export function hideValues(plot) {
  plot.parentElement.querySelector(".readout").replaceChildren();
  plot.parentElement.querySelector(".chart-cursor").hidden = true;
}

export function handlePointer(plot, figure, { clientX, clientY }) {
  const area = getPlotArea(plot);
  const [x, y] = [(clientX - area.left) / area.width, (clientY - area.top) / area.height];
  if (Math.min(x, y) < 0 || Math.max(x, y) >= 1) return hideValues(plot);
  const { edges, lines } = figure;
  const index = edges ? edges.findLastIndex((edge) => edge <= edges[0] + x * (edges.at(-1) - edges[0])) : Math.floor(y * lines.length);
  showValues(plot, figure, index);
}

function zoomAround({ edges }, index) {
  const width = (edges.at(-1) - edges[0]) / 2;
  const start = clamp((edges[index] + edges[index + 1] - width) / 2, edges[0], edges.at(-1) - width);
  zoomTo(start, start + width);
}

// Returns whether `key` is one of a chart's keys. Without a key, shows the values at the cursor.
export function handleKey(plot, figure, key) {
  const lastIndex = (figure.edges ? figure.edges.length - 1 : figure.lines.length) - 1;
  const index = Math.min(cursorIndexes.get(plot) ?? (figure.edges ? lastIndex : 0), lastIndex);
  const pageStep = Math.ceil(lastIndex * PAGE_STEP_FRACTION);
  const offset = key ? { ArrowLeft: -1, ArrowRight: 1, PageUp: -pageStep, PageDown: pageStep, Home: -Infinity, End: Infinity }[key] : 0;
  if (offset !== undefined) {
    const footer = createElement("div", "muted", document.getElementById("chart-keys").textContent);
    footer.setAttribute("aria-hidden", true);
    showValues(plot, figure, clamp(index + offset, 0, lastIndex), figure.edges && footer);
  } else if (figure.edges && ["+", "="].includes(key)) zoomAround(figure, index);
  else if (key === "-") resetZoom();
  else return false;
  return true;
}
