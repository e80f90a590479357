// Keeps the page current, and says so when it cannot. Without this script, every link and form still works.
"use strict";

const BEAT_MS = 3000;
const PATIENCE_MS = 8000;
const TYPING_MS = 200;
const SHORTEST_DRAG = 2; // percent of a chart

const $ = (selector, root = document) => root.querySelector(selector);
let heard = new Date();
let due = Date.now() + 1000 * document.body.dataset.refresh;
let newest = 0;

async function get(url) {
  const response = await fetch(url, { cache: "no-store", signal: AbortSignal.timeout(PATIENCE_MS) });
  // A proxy's own error or login page is no sign of the daemon.
  if (!response.headers.has("Ruld-Version") || response.status >= 500) throw new Error(response.statusText);
  return response.text();
}

// Changes only what differs, so selected text, focus and scrolling last through an update.
function patch(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeName !== fresh.nodeName) return old.replaceWith(fresh);
  if (old.nodeType !== Node.ELEMENT_NODE) return void (old.nodeValue = fresh.nodeValue);
  if (old.matches("details") && old.dataset.name === fresh.dataset.name) fresh.open = old.open;
  for (const name of old.getAttributeNames()) fresh.hasAttribute(name) || old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) old.getAttribute(name) === value || old.setAttribute(name, value);
  const olds = [...old.childNodes];
  const freshes = [...fresh.childNodes];
  freshes.forEach((each, place) => (olds[place] ? patch(olds[place], each) : old.append(each)));
  for (const each of olds.slice(freshes.length)) each.remove();
  if (old.place !== undefined) readOut(old, () => old.place);
}

async function redraw() {
  const mine = ++newest;
  const page = new DOMParser().parseFromString(await get(location.href), "text/html");
  if (mine !== newest) return;
  const regions = (root) => [...root.querySelectorAll("[data-live]")];
  if (`${regions(page).map((each) => each.id)}` !== `${regions(document).map((each) => each.id)}`) {
    return location.reload();
  }
  for (const region of regions(document)) patch(region, page.getElementById(region.id));
  document.title = page.title;
  due = Date.now() + 1000 * page.body.dataset.refresh; // the dearer a page is to draw, the later
}

async function update(now = false) {
  let lost = false;
  try {
    const isDue = (now || Date.now() >= due) && !("still" in document.body.dataset);
    await (isDue ? redraw() : get(document.body.dataset.pulse));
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
  if (plot.parsed !== plot.dataset.readouts) plot.points = JSON.parse((plot.parsed = plot.dataset.readouts));
  if (!plot.points.length) return;
  plot.place = Math.max(0, Math.min(choose(plot.points), plot.points.length - 1));
  const [x, y, text] = plot.points[plot.place];
  plot.style.setProperty("--x", `${x}%`);
  plot.style.setProperty("--y", `${Math.max(0, Math.min(y, 100))}%`);
  plot.classList.toggle("high", y !== null && y < 50);
  plot.dataset.reading = y === null ? "blank" : "point";
  $(".readout", plot).textContent = text;
}

function across(plot, event) {
  const box = plot.getBoundingClientRect();
  return Math.max(0, Math.min((100 * (event.clientX - box.left)) / box.width, 100));
}

// Dragging a mouse across a chart zooms in. A finger's drag reads values out instead.
function followDrag(plot, press) {
  const stretch = (event) => [across(plot, press), across(plot, event)].sort((a, b) => a - b);
  const dragging = new AbortController();
  const move = (event) => {
    const [from, to] = stretch(event);
    plot.style.setProperty("--from", `${from}%`);
    plot.style.setProperty("--width", `${to - from}%`);
  };
  const release = (event) => {
    dragging.abort();
    plot.style.removeProperty("--width");
    const [from, to] = stretch(event);
    if (to - from < SHORTEST_DRAG) return;
    const cycle = (at) => Math.max(0, +plot.dataset.start + ((plot.dataset.end - plot.dataset.start) * at) / 100);
    $("#zoom [name=from]").value = Math.floor(cycle(from));
    $("#zoom [name=to]").value = to < 100 ? Math.ceil(cycle(to)) : "";
    $("#zoom").requestSubmit();
  };
  document.addEventListener("pointermove", move, { signal: dragging.signal });
  document.addEventListener("pointerup", release, { signal: dragging.signal });
}

for (const kind of ["pointermove", "pointerdown"]) {
  document.addEventListener(kind, (event) => {
    const plot = event.target.closest?.(".plot");
    if (!plot) return;
    if (kind === "pointerdown" && event.pointerType === "mouse" && event.button === 0) followDrag(plot, event);
    const at = across(plot, event);
    const away = ([x]) => Math.abs(x - at);
    readOut(plot, (points) => points.reduce((best, each, at) => (away(each) < away(points[best]) ? at : best), 0));
  });
}
document.addEventListener("keydown", (event) => {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  const plot = event.target.closest?.(".plot");
  if (plot && step) readOut(plot, (points) => (plot.place ?? points.length) + step);
});
document.addEventListener("visibilitychange", () => document.hidden || update(true));

// A plain HTTP proxy can look like a local visitor to the daemon. The browser knows better.
if ($("#sign-in") && !isSecureContext) {
  $("#sign-in fieldset").disabled = true;
  $("#unsafe").hidden = false;
}
history.replaceState(null, "", location.href); // so that loading the page again sends no form again
if ($("#filters")) followFilters($("#filters"));
document.body.classList.add("scripted");
setTimeout(beat, BEAT_MS);
