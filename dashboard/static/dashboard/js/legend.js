// A chart's legend as toggle buttons. Unlike plotly's legend, it takes keyboard focus and wraps.

import { getColour } from "./traces.js";

const hiddenLabelsBySlug = new Map();

function getHiddenLabels(slug) {
  if (!hiddenLabelsBySlug.has(slug)) hiddenLabelsBySlug.set(slug, new Set());
  return hiddenLabelsBySlug.get(slug);
}

export function createElement(tag, className, ...children) {
  const element = Object.assign(document.createElement(tag), { className });
  element.append(...children);
  return element;
}

export function createSwatch(line) {
  const swatch = createElement("span", "swatch");
  swatch.style.background = getColour(line.colour);
  return swatch;
}

export function filterVisibleLines(figure) {
  return figure.lines.filter((line) => !getHiddenLabels(figure.slug).has(line.label));
}

export function toggleLine(slug, label) {
  const hiddenLabels = getHiddenLabels(slug);
  if (!hiddenLabels.delete(label)) hiddenLabels.add(label);
}

// Existing buttons are updated in place, so that a redraw keeps the focus.
export function drawLegend(plot, figure) {
  const legend = plot.parentElement.querySelector(".chart-legend");
  const lines = figure.edges ? figure.lines : [];
  while (legend.children.length > lines.length) legend.lastChild.remove();
  lines.forEach((line, index) => {
    const button = legend.children[index] ?? legend.appendChild(createElement("button", "borderless"));
    button.replaceChildren(createSwatch(line), line.label);
    button.value = line.label;
    button.setAttribute("aria-pressed", !getHiddenLabels(figure.slug).has(line.label));
  });
}
