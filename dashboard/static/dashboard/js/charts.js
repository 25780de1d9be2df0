// Draws a page's charts, visible ones first, updates them on refresh, and routes their events.

import { drawLegend, filterVisibleLines, toggleLine } from "./legend.js";
import { drawFigure } from "./plot.js";
import "./popups.js";
import { handleKey, handlePointer, hideValues } from "./readout.js";
import { resetZoom, zoomTo } from "./zoom.js";

const dialog = document.getElementById("full-size");
let figuresJson = document.getElementById("figures").textContent;
let figures = parseFigures(figuresJson);
let figuresSearch = location.search;
let isDrawing = false;
const pendingPlots = new Set();

function parseFigures(json) {
  const { axes, figures } = JSON.parse(json);
  for (const [slug, figure] of Object.entries(figures)) Object.assign(figure, { slug, edges: axes[figure.axis] });
  return figures;
}

// MessageChannel, unlike setTimeout, is not throttled in a background tab.
function yieldToBrowser() {
  return new Promise((resolve) => {
    const channel = new MessageChannel();
    channel.port1.onmessage = resolve;
    channel.port2.postMessage(null);
  });
}

function handleRelayout(plot, change) {
  if (!Object.keys(change).some((key) => key.startsWith("xaxis.range"))) return;
  zoomTo(...plot.layout.xaxis.range.map((time) => plot._fullLayout.xaxis.r2l(time)));
}

async function drawPlot(plot) {
  const figure = figures[plot.dataset.chart];
  if (!figure || !plot.checkVisibility()) return;
  const isNew = !plot.data;
  drawLegend(plot, figure);
  await drawFigure(plot, { ...figure, lines: filterVisibleLines(figure) });
  if (isNew) {
    plot.on("plotly_relayout", (change) => handleRelayout(plot, change));
    plot.on("plotly_doubleclick", resetZoom);
  }
  if (plot.matches(":focus-visible")) handleKey(plot, figure);
  else hideValues(plot);
  performance.mark("chart drawn");
}

function getViewportDistance(plot) {
  const { top, bottom } = plot.getBoundingClientRect();
  return plot.closest("dialog") ? -1 : Math.max(0, top - innerHeight, -bottom);
}

// The next plot is chosen after each draw, so that the order follows the user's scrolling.
async function drawPlots(selector = ".plot") {
  for (const plot of document.querySelectorAll(selector)) pendingPlots.add(plot);
  if (isDrawing) return;
  isDrawing = true;
  while (pendingPlots.size) {
    const plot = [...pendingPlots].reduce((nearest, other) => (getViewportDistance(other) < getViewportDistance(nearest) ? other : nearest));
    pendingPlots.delete(plot);
    await drawPlot(plot).catch(reportError);
    await yieldToBrowser();
  }
  isDrawing = false;
}

function showFullSize(card) {
  dialog.querySelector("h2").textContent = card.querySelector("h3").textContent;
  dialog.querySelector(".note").textContent = card.querySelector(".about p").textContent;
  const plot = dialog.querySelector(".plot");
  Plotly.purge(plot);
  plot.dataset.chart = card.querySelector(".plot").dataset.chart;
  dialog.showModal();
  drawPlots("dialog .plot");
}

function listElementIds(page) {
  return String([...page.querySelectorAll("#charts :is(.chart, .plot)")].map((element) => element.id));
}

function replaceCharts(page) {
  const focusedId = document.activeElement.id;
  for (const plot of document.querySelectorAll("#charts .js-plotly-plot")) Plotly.purge(plot);
  document.getElementById("charts").replaceWith(document.importNode(page.getElementById("charts"), true));
  document.getElementById(focusedId)?.focus({ preventScroll: true });
}

function updateFigures(page) {
  const newFiguresJson = page.getElementById("figures").textContent;
  if (newFiguresJson === figuresJson && figuresSearch === location.search) return;
  if (listElementIds(page) !== listElementIds(document)) replaceCharts(page);
  [figuresJson, figures, figuresSearch] = [newFiguresJson, parseFigures(newFiguresJson), location.search];
  if (!figures[dialog.querySelector(".plot").dataset.chart]) dialog.close();
  drawPlots();
}

// Listens on the document, as a refresh can replace the plots, and captures, to precede the page's own keys.
function addPlotListener(type, listener) {
  const dispatchToPlot = (event) => {
    const plot = event.target.closest?.(".plot");
    const figure = figures[plot?.dataset.chart];
    if (figure && plot.querySelector(".nsewdrag")) listener(plot, figure, event);
  };
  document.addEventListener(type, dispatchToPlot, { capture: true });
}

addPlotListener("pointermove", handlePointer);
addPlotListener("pointerdown", handlePointer);
addPlotListener("pointerleave", (plot, _, event) => event.target === plot && event.pointerType !== "touch" && hideValues(plot));
addPlotListener("focusin", (plot, figure) => plot.matches(":focus-visible") && handleKey(plot, figure));
addPlotListener("focusout", hideValues);
addPlotListener("keydown", (plot, figure, event) => {
  if (event.key === "Escape") hideValues(plot);
  if (event.altKey || event.ctrlKey || event.metaKey || !handleKey(plot, figure, event.key)) return;
  event.preventDefault();
  event.stopPropagation();
});

document.addEventListener("click", ({ target }) => {
  if (target.matches(".maximize")) showFullSize(target.closest(".chart"));
  if (target === dialog) dialog.close();
  const legendButton = target.closest(".chart-legend button");
  if (legendButton) {
    const slug = legendButton.closest(".chart-body").querySelector(".plot").dataset.chart;
    toggleLine(slug, legendButton.value);
    drawPlots(`[data-chart="${slug}"]`);
  }
});
document.addEventListener("refreshed", ({ detail }) => updateFigures(detail));
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => drawPlots());
drawPlots();
