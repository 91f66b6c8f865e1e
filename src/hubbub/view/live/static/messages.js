// The panel of messages: its filters, its pages, and the message that is being read.

import { counted, element, enable, find, numeral, offer, onClick, onNewWidth, patch, showText, throttled } from "./dom.js";
import { drawSequence } from "./sequence.js";
import { NO_FILTERS, canOpen, look, open, wishes } from "./wishes.js";

const FILTERS = ["agent", "conversation", "flow"];
const MORE = "\nmore"; // the value of the last choice of a list that is cut
const FROM_THE_START = 1;
const OPEN = CSS.supports("selector(:open)") ? ":open" : ":focus:hover";
const { compare } = new Intl.Collator("en", { numeric: true });

const pageButton = (name) => find(`#mail-pages [name=${name}]`);
const asked = () => JSON.stringify([...FILTERS.map((name) => wishes[name]), wishes.first]);

export class Messages {
  #box = find("#mail .diagram");
  #mail = null; // the latest panel
  #drawn = null; // the one whose rows are on the screen
  #chosen = null; // a row
  #isPressed = false;
  #opensAtEnd = true; // for the next page that is asked for
  #top = 0; // how far the diagram was scrolled when last seen

  constructor() {
    for (const name of FILTERS) {
      const select = find(`#mail-controls [name=${name}]`);
      select.onchange = () => (select.value === MORE ? open(name) : this.#filter({ ...wishes, [name]: select.value }));
      select.onblur = select.onpointerleave = this.#drawSoon;
      onClick(name, (value) => {
        this.#filter({ ...NO_FILTERS, [name]: value });
        find("#mail").scrollIntoView({ block: "nearest" });
      });
    }
    find("#filters button").onclick = () => (this.#filter(NO_FILTERS), pageButton("hold").focus({ preventScroll: true }));
    for (const name of ["earlier", "later"]) {
      pageButton(name).onclick = () => this.#drawn?.[name] && this.#turnTo(this.#drawn[name], name === "earlier");
    }
    pageButton("hold").onclick = () => (wishes.first ? this.#turnTo(0, true) : this.#hold());
    find("#message .close").onclick = () => {
      find(".message.chosen")?.focus({ preventScroll: true });
      this.#choose(null);
    };
    addEventListener("keydown", ({ key }) => key === "Escape" && this.#chosen && find("#message .close").click());
    onClick("message", (number) => {
      this.#hold();
      this.#choose(this.#drawn.rows.find((row) => row.number === +number));
    });
    this.#box.onscroll = () => {
      const { scrollTop, scrollHeight, clientHeight } = this.#box;
      if (scrollTop < this.#top && scrollTop + clientHeight < scrollHeight - 4) this.#hold();
      this.#top = scrollTop;
    };
    find("#mail .arrows").addEventListener("keydown", ({ key }) => ["Tab", "Shift", "Escape"].includes(key) || this.#hold());
    // What is under the pointer stays there from the press to the release.
    this.#box.onpointerdown = ({ button }) => (this.#isPressed = button === 0);
    for (const name of ["pointerup", "pointercancel"]) {
      addEventListener(name, () => this.#isPressed && setTimeout(() => ((this.#isPressed = false), this.#drawSoon())));
    }
    onNewWidth(find("#mail"), this.#drawSoon);
  }

  forget() {
    [this.#drawn, this.#opensAtEnd] = [null, true];
    this.#choose(null);
    drawSequence([], null);
  }

  show(mail) {
    this.#mail = mail;
    find("#mail").hidden = !mail;
    this.#drawSoon();
  }

  // A conversation or a flow is read from its start.
  #filter({ agent, conversation, flow }) {
    this.#opensAtEnd = !(conversation || flow);
    look({ agent, conversation, flow, first: this.#opensAtEnd ? 0 : FROM_THE_START });
  }

  #turnTo(first, opensAtEnd) {
    this.#opensAtEnd = opensAtEnd;
    look({ first });
    this.#drawSoon();
  }

  #hold() {
    if (wishes.first || !this.#drawn?.rows.length) return;
    look({ first: this.#drawn.rows[0].number });
    this.#drawn = { ...this.#drawn, asked: JSON.parse(asked()) };
    this.#drawSoon();
  }

  #choose(row) {
    this.#chosen = row;
    find("#message").hidden = !row;
    this.#drawSoon();
    if (!row) return;
    const fact = (name, ...content) => element("tr", {}, element("th", { scope: "row" }, name), element("td", {}, ...content));
    const follow = (name) => row[name] && fact(name, row[name], " ",
      element("button", { class: "link", [`data-${name}`]: row[name] }, `Show only this ${name}`));
    showText("#message h2", `${row.sender} → ${row.receiver}`);
    patch(find("#message .body"),
      element("p", { class: "text" }, row.text),
      element("p", { class: "note" }, row.is_cut && "… The page keeps only this much. trace_messages=True records all of it."),
      element("table", {}, fact("sent at", `t ${row.time}`),
        row.is_dead && fact("not delivered", "Its receiver had been removed, or had no handler for it."),
        follow("conversation"), follow("flow")));
  }

  #drawSoon = throttled(() => this.#mail && !this.#isPressed && this.#draw(this.#mail), 100);

  #draw(mail) {
    const before = this.#drawn;
    const isNewPage = JSON.stringify(before?.asked) !== asked();
    // Rows that are held stay, even once the server has forgotten them.
    const goesOn = isNewPage || !wishes.first || !before.rows.length || mail.rows[0]?.number === before.rows[0].number;
    const isAnswer = JSON.stringify(mail.asked) === asked();
    if (isAnswer && goesOn) this.#drawn = mail;
    else if (isAnswer) this.#drawn = { ...before, earlier: 0, later: mail.rows[0]?.number ?? 0, isForgotten: true };
    else if (isNewPage) return;
    const chosen = this.#drawn.rows.find((row) => row.number === this.#chosen?.number);
    if (chosen && chosen.is_dead !== this.#chosen.is_dead) this.#choose(chosen);
    this.#showControls(mail, this.#drawn);
    drawSequence(this.#drawn.rows, this.#chosen?.number);
    if (isNewPage || !wishes.first) this.#box.scrollTop = this.#opensAtEnd || !wishes.first ? this.#box.scrollHeight : 0;
    this.#top = this.#box.scrollTop;
  }

  #showControls({ choices, count, kept, dead_count, has_gaps, has_unmarked }, { rows, start, matches, earlier, later, isForgotten }) {
    for (const name of FILTERS) {
      const [select, { names, count }] = [find(`#mail-controls [name=${name}]`), choices[name]];
      // A list would close if it changed while open.
      if (select.matches(OPEN) && select.value !== MORE) continue;
      const rest = count > names.length && `… and ${numeral(count - names.length)} older${canOpen(name) ? ": list more" : ""}`;
      const options = names.toSorted(compare).map((each) => [each, each]);
      offer(select, [["", "all"], ...options, ...(rest ? [[MORE, rest]] : [])], wishes[name]);
    }
    const filters = FILTERS.filter((name) => wishes[name]).map((name) => `${name} “${wishes[name]}”`);
    find("#filters").hidden = !filters.length;
    showText("#filters span", `Only ${filters.join(" and ")}.`);
    const skipped = filters.length ? 0 : count - kept;
    const range = `${numeral(skipped + start + 1)} to ${numeral(skipped + start + rows.length)}`;
    showText("#mail-range", isForgotten ? "These messages are held, and older than those that are kept."
      : !rows.length ? (filters.length ? "No message that is kept matches." : "No message is kept.")
        : `Messages ${range} of ${numeral(skipped + matches)}${filters.length ? " that match" : has_gaps ? " that were seen" : ""}${wishes.first ? ", held" : ""}`);
    enable(pageButton("earlier"), earlier);
    enable(pageButton("later"), later);
    showText("#mail-pages [name=hold]", wishes.first ? "Latest" : "Hold");
    showText("#mail > .note", [
      "An arrow shows when a message was sent. Click it to read it in full, or a name to inspect that agent.",
      dead_count && `${counted(dead_count, "message")} could not be delivered (✕).`,
      has_unmarked && "They were too many to mark each one.",
      count > kept && `The page keeps the latest ${numeral(kept)} messages.`,
      has_gaps && "Some messages are missing: they came too fast, from too many agents, or while no page was open.",
    ].filter(Boolean).join(" "));
  }
}
