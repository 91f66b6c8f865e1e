// The sequence diagram: a lifeline for each party, and an arrow for each message.

import { brief, find, offer, select, shape, throttled } from "./dom.js";

const FILTERS = ["agent", "conversation", "flow"];
const COLORS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"];
const TIMER = "#8b93a0";
const [ROW, GUTTER, NARROWEST, LETTER] = [28, 44, 76, 6.8];

const clipped = (text, room) =>
  text.length * LETTER <= room ? text : `${text.slice(0, Math.max(1, room / LETTER - 1))}…`;

// A label leaves out long fractions and an ACL message's envelope. Its tooltip has them.
const gist = (text) =>
  text.replace(/^\((.*?)(?: :[a-z-]+ \S+)*\)$/, "$1").replace(/\d+\.\d{5,}/g, (number) => brief(+number));

export class Sequence {
  #filters = {};
  #colors = new Map(); // of conversations
  #mail = null;

  constructor(wishes, look) {
    Object.assign(this, { wishes, look });
    for (const name of FILTERS) {
      const choose = (value) => look({ [name]: value });
      this.#filters[name] = select(find("#mail-controls"), name, [], choose, { width: 105 });
    }
    find("#mail-controls").onpointerleave = this.#drawSoon;
    let width = 0;
    new ResizeObserver(([{ contentRect }]) => {
      if (width !== (width = contentRect.width)) this.#drawSoon();
    }).observe(find("#mail"));
  }

  show(mail) {
    this.#mail = mail;
    find("#mail").hidden = !mail;
    this.#drawSoon();
  }

  #drawSoon = throttled(() => this.#mail && this.#draw(this.#mail), 100);

  #draw({ rows, choices, count, has_gaps }) {
    // A list would close if it changed while open, so it waits for the pointer to leave.
    if (!find("#mail-controls").matches(":focus-within:hover")) {
      for (const name of FILTERS) offer(this.#filters[name], "all", choices[name], this.wishes[name]);
    }
    const gaps = has_gaps ? " There were more, which came too fast or while no page was open." : "";
    find("#mail .note").textContent =
      `${rows.length} of ${count.toLocaleString("en")} messages, by time of sending.${gaps} ` +
      "Click an arrow to follow its conversation, or a name to inspect it.";
    const parties = this.#parties(rows);
    const box = find("#mail .diagram");
    const isAtEnd = box.scrollTop + box.clientHeight >= box.scrollHeight - ROW;
    const pitch = Math.max(NARROWEST, (box.offsetWidth - 18 - GUTTER) / (parties.length || 1));
    const [width, height] = [GUTTER + pitch * parties.length, ROW * rows.length + 10];
    const xOf = (name) => GUTTER + pitch * (parties.indexOf(name) + 0.5);
    const headHeight = parties.some((name) => name.includes("@")) ? 45 : 30;
    fill("#mail .names", width, headHeight, parties.map((name) => this.#head(name, xOf(name), pitch)));
    fill("#mail .arrows", width, height, [
      ...parties.map(xOf).map((x) => shape("line", { class: "lifeline", x1: x, x2: x, y2: height })),
      ...rows.map((row, n) => this.#arrow(row, rows[n - 1], ROW * n, xOf, width)),
    ]);
    if (isAtEnd) box.scrollTop = box.scrollHeight;
  }

  #parties(rows) {
    const names = [...new Set(rows.flatMap((row) => [row.sender, row.receiver]))];
    const home = (name) => name.split("@")[1] ?? "";
    const { compare } = new Intl.Collator("en", { numeric: true });
    return names.sort((a, b) => compare(home(a), home(b)) || (b === "ENV") - (a === "ENV") || compare(a, b));
  }

  #head(name, x, pitch) {
    const lines = name.split(/(?=@)/, 2); // a container's name gets a line of its own
    const width = Math.min(pitch - 4, Math.max(...lines.map((line) => line.length)) * 8 + 20);
    const head = shape("g", {},
      shape("title", {}, name),
      shape("rect", { x: x - width / 2, y: 2, width, height: 10 + 15 * lines.length, rx: 5 }),
      ...lines.map((line, n) => shape("text", { x, y: 19 + 15 * n }, clipped(line, width - 2))));
    head.onpointerdown = () => /^(ENV|all)(@|$)/.test(name) || this.look({ inspect: name });
    return head;
  }

  #arrow(row, before, top, xOf, width) {
    const [from, to, y] = [xOf(row.sender), xOf(row.receiver), top + ROW - 5];
    if (this.#colors.size > 1000) this.#colors.clear();
    if (!this.#colors.has(row.conversation)) {
      this.#colors.set(row.conversation, COLORS[this.#colors.size % COLORS.length]);
    }
    const color = from === to ? TIMER : this.#colors.get(row.conversation);
    const back = to > from ? -8 : 8;
    const path = from === to ? `M${from} ${y - 13}h20v13H${to}` : `M${from} ${y}H${to}`;
    const text = clipped(gist(row.text), Math.min(width - GUTTER - 4, Math.max(Math.abs(to - from), 260)));
    const length = text.length * LETTER;
    const fitsRight = from + 26 + length < width;
    const wanted = from !== to ? (from + to - length) / 2 : fitsRight ? from + 26 : from - 6 - length;
    const left = Math.max(GUTTER, Math.min(wanted, width - length));
    const details = `${row.sender} → ${row.receiver}: ${row.text}`;
    const arrow = shape("g", { class: from === to ? "message timer" : "message" },
      shape("title", {}, details),
      shape("rect", { y: top, width, height: ROW }),
      shape("text", { class: "time", y }, before?.time === row.time ? "" : `t ${brief(row.time)}`),
      shape("path", { d: path, stroke: color, "stroke-width": 1.6, fill: "none" }),
      shape("path", { d: `M${to} ${y}l${back} -4v8z`, fill: color }),
      shape("text", { x: left + length / 2, y: y - 5, "text-anchor": "middle" }, text));
    const filter = row.conversation ? { conversation: row.conversation } : { flow: row.flow };
    arrow.onpointerdown = () => this.look(filter);
    return arrow;
  }
}

function fill(selector, width, height, children) {
  const svg = find(selector);
  // It shrinks to fit while it stays readable, and past that it scrolls.
  const scale = Math.max(0.7, Math.min(1, (svg.parentNode.offsetWidth - 18) / width));
  svg.setAttribute("viewBox", `0 0 ${width} ${height}`);
  svg.setAttribute("width", width * scale);
  svg.setAttribute("height", height * scale);
  svg.replaceChildren(...children);
}
