// The panel of the chosen agent.

import { counted, element, find, numeral, patch, showText } from "./dom.js";
import { table } from "./lists.js";
import { timeLabels } from "./sequence.js";
import { look, news, wishes } from "./wishes.js";

const LETTERS = 240; // of a message in the list

export class Inspector {
  #lastSeen = null; // the panel and the step, for when the agent has left

  constructor() {
    const finder = find("#finder");
    const search = () => look({ inspect: finder.value.trim() });
    finder.onchange = search;
    finder.addEventListener("keydown", ({ key }) => key === "Enter" && search()); // also for the same name again
    find("#agent .close").onclick = () => look({ inspect: (finder.value = "") });
    news.addEventListener("look", () => wishes.inspect || (find("#agent").hidden = true));
  }

  forget() {
    this.#lastSeen = null;
  }

  show({ agent, step }, hasChanged) {
    if (agent?.asked === wishes.inspect && !agent.is_absent) {
      this.#lastSeen = { agent, step };
      // An agent that was picked by its id is followed by its name, which outlasts it.
      if (agent.name !== agent.asked) look({ inspect: agent.name });
    }
    find("#agent").hidden = !(agent && wishes.inspect);
    if (!agent || !hasChanged) return;
    const last = agent.is_absent && this.#lastSeen?.agent.name === agent.name ? this.#lastSeen : null;
    const title = last ? `${agent.name} has left the model` : agent.is_absent ? `${agent.name} is not in the model` : agent.name;
    const { values, calls = [] } = last?.agent ?? agent;
    showText("#agent h2", title);
    patch(find("#agent .body"),
      element("p", { class: "note" }, last && `These were its values at step ${numeral(last.step)}.`,
        agent.origin && `It was in ${agent.origin} during this step, and has moved since.`),
      element("div", {}, values ? table(values) : []),
      element("div", {}, calls.map(call).reverse()),
      mailOf(agent));
  }
}

const call = ({ title, request, answer }) => element("div", { class: "call" },
  element("b", {}, title),
  element("p", { class: "request", tabindex: 0 }, request),
  element("p", { class: "answer", tabindex: 0 }, answer));

function mailOf({ name, mail: { rows, count } }) {
  const times = timeLabels(rows);
  const line = ({ number, time, sender, receiver, text, is_dead }) => element("li", { "data-key": number },
    element("b", {}, `${times.get(time)}: ${sender} → ${receiver}${is_dead ? ", not delivered" : ""} `),
    text.length > LETTERS ? `${text.slice(0, LETTERS)}…` : text);
  return count && [
    element("ol", {}, rows.map(line)),
    element("p", { class: "note" }, count > rows.length && `The latest ${rows.length} of ${counted(count, "message")}. `,
      element("button", { class: "link", "data-agent": name }, "Show its messages in the diagram")),
  ];
}
