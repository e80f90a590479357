// Keeps the page current, and says so when it cannot. Without this script, every link and form still works.
"use strict";

const BEAT_MS = 3000;
const PATIENCE_MS = 8000;
const TYPING_MS = 200;

const $ = (selector, root = document) => root.querySelector(selector);
const shown = new Map(); // each live region's HTML, as the daemon last sent it
let heard = new Date();
let due = Date.now() + 1000 * document.body.dataset.refresh;
let newest = 0;

async function get(url) {
  const response = await fetch(url, { cache: "no-store", signal: AbortSignal.timeout(PATIENCE_MS) });
  // A proxy's own error or login page is no sign of the daemon.
  if (!response.headers.has("Ruld-Version") || response.status >= 500) throw new Error(response.statusText);
  return response.text();
}

function swap(region, fresh) {
  const selection = getSelection();
  const inUse = !selection.isCollapsed && region.contains(selection.anchorNode);
  if (inUse || shown.get(region.id) === fresh.innerHTML) return;
  shown.set(region.id, fresh.innerHTML);
  const focusable = () => [...region.querySelectorAll("a, summary, [tabindex]")];
  const name = (element) => element.dataset.name ?? element.getAttribute("href") ?? element.textContent;
  const focused = region.contains(document.activeElement) && name(document.activeElement);
  const open = new Set([...region.querySelectorAll("details[open]")].map((each) => each.dataset.name));
  const scrolled = [...region.querySelectorAll(".scroll")].map((each) => [each.scrollLeft, each.scrollTop]);
  const read = new Map([...region.querySelectorAll(".plot")].map((each) => [each.dataset.name, each.place]));
  region.replaceChildren(...fresh.childNodes);
  for (const plot of region.querySelectorAll(".plot")) {
    if (read.get(plot.dataset.name) !== undefined) readOut(plot, () => read.get(plot.dataset.name));
  }
  for (const each of region.querySelectorAll("details")) each.open = open.has(each.dataset.name);
  region.querySelectorAll(".scroll").forEach((each, place) => each.scrollTo(...(scrolled[place] ?? [0, 0])));
  focusable().find((each) => name(each) === focused)?.focus({ preventScroll: true });
}

async function redraw() {
  const mine = ++newest;
  const page = new DOMParser().parseFromString(await get(location.href), "text/html");
  if (mine !== newest) return;
  const regions = (root) => [...root.querySelectorAll("[data-live]")];
  if (`${regions(page).map((each) => each.id)}` !== `${regions(document).map((each) => each.id)}`) {
    return location.reload();
  }
  for (const region of regions(document)) swap(region, page.getElementById(region.id));
  document.title = page.title;
  due = Date.now() + 1000 * page.body.dataset.refresh; // the dearer a page is to draw, the later
}

async function update(now = false) {
  let lost = false;
  try {
    await (now || Date.now() >= due ? redraw() : get(document.body.dataset.pulse));
    heard = new Date();
  } catch {
    lost = true;
    due = 0;
    if (!$("#lost").hidden) return;
    $("#lost time").textContent = heard.toLocaleString();
  }
  document.body.classList.toggle("lost", lost);
  $("#lost").hidden = !lost;
  if (lost) document.title = "No answer · ruld";
}

async function beat() {
  if (!document.hidden) await update();
  setTimeout(beat, BEAT_MS);
}

function followFilters(form) {
  let timer;
  const apply = () => {
    const chosen = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
    history.replaceState(null, "", `${location.pathname}?${chosen}`.replace(/\?$/, ""));
    update(true);
  };
  form.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(apply, TYPING_MS);
  });
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    apply();
  });
}

function readOut(plot, choose) {
  plot.points ??= JSON.parse(plot.dataset.readouts);
  if (!plot.points.length) return;
  plot.place = Math.max(0, Math.min(choose(plot.points), plot.points.length - 1));
  const [x, y, text] = plot.points[plot.place];
  plot.style.setProperty("--x", `${x}%`);
  plot.style.setProperty("--y", `${Math.max(0, Math.min(y, 100))}%`);
  plot.classList.toggle("high", y !== null && y < 50);
  plot.dataset.reading = y === null ? "blank" : "point";
  $(".readout", plot).textContent = text;
}

for (const kind of ["pointermove", "pointerdown"]) {
  document.addEventListener(kind, (event) => {
    const plot = event.target.closest?.(".plot");
    if (!plot) return;
    const box = plot.getBoundingClientRect();
    const away = ([x]) => Math.abs(x - (100 * (event.clientX - box.left)) / box.width);
    readOut(plot, (points) => points.reduce((best, each, at) => (away(each) < away(points[best]) ? at : best), 0));
  });
}
document.addEventListener("keydown", (event) => {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  const plot = event.target.closest?.(".plot");
  if (plot && step) readOut(plot, (points) => (plot.place ?? points.length) + step);
});
document.addEventListener("visibilitychange", () => document.hidden || update(true));

for (const region of document.querySelectorAll("[data-live]")) shown.set(region.id, region.innerHTML);
if ($("#filters")) followFilters($("#filters"));
document.body.classList.add("scripted");
setTimeout(beat, BEAT_MS);
