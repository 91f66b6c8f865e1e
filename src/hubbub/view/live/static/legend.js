// What the colours in the space stand for. A layer's key also switches it on and off.

import { brief, element, find } from "./dom.js";

function swatch(className, background) {
  const made = element("span", { className });
  made.style.background = background;
  return made;
}

function parts({ title, entries, ramp, low, high }) {
  const heading = title && title !== "class" ? [element("b", {}, title)] : [];
  const scale = ramp.length ? [brief(low), swatch("swatch ramp", `linear-gradient(90deg, ${ramp})`), brief(high)] : [];
  const entry = ([label, color]) => element("span", {}, swatch("swatch", color), label);
  return [...heading, ...scale, ...entries.map(entry)];
}

export function showLegend({ agents, layers, note }, hiddenLayers, redraw) {
  const layerKey = ([name, key]) => {
    const box = element("input", { type: "checkbox", checked: !hiddenLayers.has(name) });
    box.onchange = () => {
      hiddenLayers[box.checked ? "delete" : "add"](name);
      redraw();
    };
    return element("label", { className: "key" }, box, ...parts(key));
  };
  const agentKey = (key) => element("span", { className: "key" }, ...parts(key));
  find("#legend").replaceChildren(...agents.map(agentKey), ...layers.map(layerKey));
  find("#space-note").textContent = note;
}
