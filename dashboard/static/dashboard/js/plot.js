// Draws one figure with plotly.

import { buildShareLabels, buildShareTraces, buildTimeTraces } from "./traces.js";

const DAY_MS = 86400000;
const PRINT_SIZE = { width: 460, height: 215 };
const CONFIG = { displayModeBar: false, doubleClick: false, responsive: true, showTips: false, typesetMath: false };

function buildValueAxis(unit, lines) {
  const values = lines.flatMap((line) => line.values).filter((value) => value !== null);
  const maxValue = Math.max(0, ...values);
  const isSmallCount = maxValue < 4 && values.every(Number.isInteger);
  return {
    title: { text: unit, standoff: 6 },
    tickformat: maxValue < 10000 ? ",~f" : "~s",
    rangemode: "tozero",
    // Otherwise an all-zero line is centred on an axis from -1 to 1.
    autorangeoptions: { include: maxValue ? 0 : 1, minallowed: 0 },
    nticks: 6,
    ...(isSmallCount && { dtick: 1 }),
    ...(unit.startsWith("%") && { range: [0, 100], dtick: 25 }),
    ticklabelstandoff: 4,
    fixedrange: true,
    zeroline: false,
  };
}

function buildTimeLayout(figure) {
  const [start, end] = [figure.edges[0], figure.edges.at(-1)];
  const isShort = end - start < 5 * DAY_MS;
  const left = figure.lines.filter((line) => !line.right_axis);
  const right = figure.lines.filter((line) => line.right_axis);
  return {
    // Fixed margins save the second draw that automargin needs.
    margin: { t: 10, r: right.length ? 58 : 18, b: 38, l: 58 },
    barmode: figure.lines[0]?.style === "stacked_bar" ? "stack" : "overlay",
    xaxis: {
      type: "date",
      range: [start, end],
      showgrid: false,
      showline: true,
      ticks: "outside",
      tickangle: 0,
      ...(figure.daily && { ticklabelmode: "period" }),
      ...(figure.daily && isShort && { dtick: DAY_MS, tickformat: "%b %-d" }),
    },
    yaxis: buildValueAxis(figure.unit, left),
    ...(right.length && {
      yaxis2: { ...buildValueAxis(right[0].unit, right), overlaying: "y", side: "right", showgrid: false, tickmode: "auto" },
    }),
  };
}

function buildShareLayout(figure) {
  const ticktext = buildShareLabels(figure);
  return {
    margin: { t: 8, r: 44, b: 42, l: 60 },
    bargap: 1 - 0.8 * Math.min(1, ticktext.length / 6),
    xaxis: { title: { text: figure.unit, standoff: 6 }, rangemode: "tozero", zeroline: false, fixedrange: true },
    yaxis: {
      ticktext,
      tickvals: ticktext.map((_, index) => index),
      range: [ticktext.length - 0.5, -0.5],
      ticklabelstandoff: 6,
      showgrid: false,
      zeroline: false,
      automargin: true,
      fixedrange: true,
    },
  };
}

// Text and grid colours are set in charts.css, so that they follow the colour scheme and print styles.
function buildBaseLayout(plot) {
  const dragScrollsPage = matchMedia("(pointer: coarse)").matches && !plot.closest("dialog");
  return {
    font: { family: getComputedStyle(document.body).fontFamily, size: 11 },
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    dragmode: dragScrollsPage ? false : "zoom",
    // readout.js and legend.js replace these.
    hovermode: false,
    showlegend: false,
  };
}

export async function drawFigure(plot, figure) {
  const [traces, layout] = figure.edges
    ? [buildTimeTraces(figure), buildTimeLayout(figure)]
    : [buildShareTraces(figure), buildShareLayout(figure)];
  await Plotly.react(plot, traces, { ...buildBaseLayout(plot), ...layout }, CONFIG);
}

// Scripts cannot read the paper width, so charts use PRINT_SIZE and a viewBox that the browser scales.
addEventListener("beforeprint", () => {
  for (const plot of document.querySelectorAll("#charts .js-plotly-plot")) {
    Plotly.relayout(plot, PRINT_SIZE);
    for (const svg of plot.querySelectorAll(".main-svg")) svg.setAttribute("viewBox", `0 0 ${PRINT_SIZE.width} ${PRINT_SIZE.height}`);
  }
});
addEventListener("afterprint", () => {
  for (const plot of document.querySelectorAll("#charts .js-plotly-plot")) {
    for (const svg of plot.querySelectorAll(".main-svg")) svg.removeAttribute("viewBox");
    Plotly.relayout(plot, { width: null, height: null, autosize: true });
  }
});
