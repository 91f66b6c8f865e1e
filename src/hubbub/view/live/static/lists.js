// The panels that are lists: an agent, the model's values, the roster and the containers.

import { brief, element, find } from "./dom.js";

const counted = (count) => `${count.toLocaleString("en")} agent${count === 1 ? "" : "s"}`;

function fillTable(table, rows) {
  const row = ([name, value]) => element("tr", {}, element("th", {}, name), element("td", {}, value));
  table.replaceChildren(...rows.map(row));
}

function chips({ names, count }, inspect) {
  const chip = (name) => {
    const react = () => inspect(name);
    // On the way down too, since a list that changes at each step may not last for a whole click.
    return element("button", { className: "chip", onclick: react, onpointerdown: react }, name);
  };
  return [...names.map(chip), count > names.length ? "…" : ""];
}

export function showAgent(agent) {
  find("#agent").hidden = !agent;
  if (!agent) return;
  find("#agent h2").textContent = agent.is_absent ? `${agent.name} is not in the model` : agent.name;
  fillTable(find("#agent table"), agent.values);
  const line = ({ time, sender, receiver, text }) =>
    element("li", {}, element("b", {}, `t ${brief(time)}: ${sender} → ${receiver} `), text);
  find("#agent ol").replaceChildren(...agent.mail.map(line));
  const call = ({ title, request, answer }) => element("div", { className: "call" },
    element("b", {}, title),
    element("p", { className: "request", tabIndex: 0 }, request),
    element("p", { className: "answer", tabIndex: 0 }, answer));
  find("#agent .calls").replaceChildren(...(agent.calls ?? []).map(call).reverse());
}

export function showValues(values) {
  find("#values").hidden = !values?.length;
  fillTable(find("#values table"), values ?? []);
}

export function showRoster(roster, inspect) {
  find("#roster").hidden = !roster;
  if (!roster) return;
  find("#roster h2").textContent = counted(roster.count);
  find("#roster .chips").replaceChildren(...chips(roster, inspect));
}

export function showCluster(containers, inspect) {
  find("#cluster").hidden = !containers;
  const card = (container) => {
    const made = element("div", { className: "container" },
      element("h3", {}, container.name),
      element("p", { className: "note" }, `${container.model}, ${counted(container.count)}`),
      element("div", { className: "chips" }, ...chips(container, (name) => inspect(`${name}@${container.name}`))));
    made.dataset.container = container.name;
    return made;
  };
  find("#cluster .containers").replaceChildren(...(containers ?? []).map(card));
}
