// The panels that are lists: the model's values, the roster and the containers.

import { counted, element, find, keepOneStop, numeral, patch, showText } from "./dom.js";
import { moreOrLess, valueOf } from "./wishes.js";

export function table({ key, rows, count }) {
  const row = (cell) => element("tr", { "data-key": cell.name },
    element("th", { scope: "row" }, cell.name), element("td", {}, valueOf(cell)));
  return [element("table", {}, rows.map(row)), element("p", { class: "note" }, moreOrLess(key, count - rows.length))];
}

function chips({ key, names, leaving = [], count }, home) {
  const chip = (name, to) => element("button",
    { class: to ? "chip leaving" : "chip", tabindex: -1, "data-key": name, "data-inspect": home ? `${name}@${home}` : name },
    to ? `${name} → ${to}` : name);
  return [
    element("div", { class: "chips", role: "toolbar", "aria-label": home ? `Agents in ${home}` : "Agents" },
      names.map((name) => chip(name)), leaving.map(([name, to]) => chip(name, to))),
    element("p", { class: "note" }, moreOrLess(key, count - names.length - leaving.length)),
  ];
}

function fill(selector, children) {
  patch(find(selector), children);
  find(selector).querySelectorAll("[role=toolbar]").forEach(keepOneStop);
}

export function showValues(values) {
  find("#values").hidden = !values?.count;
  fill("#values .body", values ? table(values) : []);
}

export function showRoster({ roster, cluster }) {
  find("#roster").hidden = !(roster || cluster);
  const count = roster?.count ?? cluster?.reduce((sum, container) => sum + container.count, 0);
  showText("#roster h2", counted(count ?? 0, "agent"));
  fill("#roster .body", roster ? chips(roster) : []);
}

export function showCluster(containers) {
  find("#cluster").hidden = !containers;
  const card = (container) => element("div", { class: "container", "data-key": container.name },
    element("h3", {}, container.name),
    element("p", { class: "note" }, `${container.model}, ${counted(container.count, "agent")}`,
      container.own_step !== null && `, at its step ${numeral(container.own_step)}`),
    chips(container, container.name));
  fill("#cluster .containers", (containers ?? []).map(card));
  const hasMoves = containers?.some((container) => container.leaving.length);
  showText("#cluster > .note", hasMoves && "An agent with → moves after this step. The metrics still count it where it is shown." || "");
}
