// A zoom changes the page's period, so that its URL, totals, downloads and print view all follow the charts.

import { refreshPage } from "./refresh.js";

const MINUTE_MS = 60000;
const SECOND_MS = 1000;
const PICKER_PARAMETERS = ["range", "first_day", "start_time", "last_day", "end_time"];
const controls = document.getElementById("zoom-controls");
let displayedSearch = location.search;

// Axes hold wall-clock times as if they were UTC, and the server reads a time without an offset as local.
function formatWallClock(time) {
  return new Date(time).toISOString().slice(0, 19);
}

async function showUrlPeriod() {
  controls.hidden = !history.state?.unzoomedUrl;
  if (displayedSearch === location.search) return;
  displayedSearch = location.search;
  await refreshPage({ force: true });
}

export function zoomTo(start, end) {
  const unit = end - start > 10 * MINUTE_MS ? MINUTE_MS : SECOND_MS;
  const query = new URLSearchParams(location.search);
  for (const name of PICKER_PARAMETERS) query.delete(name);
  query.set("since", formatWallClock(Math.floor(start / unit) * unit));
  query.set("until", formatWallClock(Math.ceil(end / unit) * unit));
  history.pushState({ unzoomedUrl: history.state?.unzoomedUrl ?? location.href }, "", `?${query}`);
  showUrlPeriod();
}

export function resetZoom() {
  if (!history.state?.unzoomedUrl) return;
  history.pushState(null, "", history.state.unzoomedUrl);
  showUrlPeriod();
}

controls.querySelector("button").addEventListener("click", resetZoom);
addEventListener("popstate", showUrlPeriod);
showUrlPeriod();
