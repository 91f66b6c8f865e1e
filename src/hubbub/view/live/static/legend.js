// What the colours in the space stand for. A layer's key also switches it on and off.

import { element, find, patch } from "./dom.js";

const brief = (number) => String(Math.abs(number) >= 1000 && Math.abs(number) < 1e15 ? Math.round(number) : +number.toPrecision(4));

function swatch(kind, background) {
  const made = element("span", { class: kind });
  made.style.background = background;
  return made;
}

function parts({ title, entries, ramp, low, high }) {
  const heading = title && title !== "class" ? [element("b", {}, title)] : [];
  const scale = ramp.length ? [brief(low), swatch("swatch ramp", `linear-gradient(90deg, ${ramp})`), brief(high)] : [];
  const entry = ([label, color]) => element("span", {}, swatch("swatch", color), label);
  return [...heading, ...scale, ...entries.map(entry)];
}

export function showLegend({ agents, layers, note }, hiddenLayers) {
  const box = (name) => element("input", { type: "checkbox", name, checked: hiddenLayers.has(name) ? null : "" });
  const layerKey = ([name, key], n) => element("label", { class: "key", "data-key": `${n} ${name}` }, box(name), parts(key));
  const agentKey = (key) => element("span", { class: "key" }, parts(key));
  patch(find("#legend"), agents.map(agentKey), layers.map(layerKey));
  find("#space-note").textContent = note;
}
