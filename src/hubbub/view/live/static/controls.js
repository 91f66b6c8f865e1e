// Play, pause, step, reset and speed, a control for each setting, and the download.

import { showError } from "./alerts.js";
import { counted, element, enable, find, offer, showText } from "./dom.js";

const SPEEDS = [1, 2, 5, 10, 20, 50, 100];

export class Controls {
  #fields = new Map();
  #state = { settings: {} };
  #unused = null; // the keys of the settings that were refused, while a refusal is shown
  #beingTyped = null; // an input whose text has not been sent yet
  #send;

  constructor(send) {
    this.#send = send;
    find("#play").onclick = () => send({ do: this.#state.is_playing ? "pause" : "play" });
    find("#step-once").onclick = () => send({ do: "step" });
    find("#reset").onclick = () => this.#apply("reset");
    find("#speed").onchange = ({ target }) => send({ do: "speed", to: target.value === "max" ? null : +target.value });
    find("#download").onclick = download;
  }

  #build(controls) {
    this.#fields.clear();
    for (const selector of ["#parameters", "#options"]) find(`${selector} .controls`).replaceChildren();
    find("#parameters").hidden = controls.every((control) => control.is_option);
    controls.forEach(({ key, doc, choices, slider: range, is_option }, number) => {
      const id = `setting${number}`;
      const facts = { id, "aria-describedby": `${id}-unused ${id}-doc`, autocomplete: "off" };
      const input = choices
        ? element("select", facts, choices.map((choice) => element("option", { value: choice }, choice)))
        : element("input", { ...facts, autocapitalize: "off", spellcheck: false });
      const slider = range && element("input",
        { type: "range", min: range.start, max: range.end, step: range.step, "aria-label": `${key} slider` });
      const unused = element("p", { id: `${id}-unused`, class: "note unused" });
      input.oninput = () => (this.#beingTyped = input);
      input.onchange = () => this.#apply("set");
      if (slider) Object.assign(slider, { oninput: () => (input.value = slider.value), onchange: input.onchange });
      find(`${is_option ? "#options" : "#parameters"} .controls`).append(element("div", { "data-setting": key },
        element("label", { for: id }, key), input, slider, unused, element("p", { id: `${id}-doc`, class: "note" }, doc)));
      this.#fields.set(key, { input, slider, unused, sent: [] }); // the texts that await an answer
    });
  }

  #apply(verb) {
    this.#send({ do: verb, to: Object.fromEntries([...this.#fields].map(([key, { input }]) => [key, input.value])) });
    for (const [key, { input, sent }] of this.#fields) {
      if (input.value !== (sent.at(-1) ?? this.#state.settings[key])) sent.push(input.value);
    }
    this.#beingTyped = null;
    this.refuse("");
  }

  // What was typed stays, so that it can be put right, and is marked as not in use.
  refuse(why, unused) {
    this.#unused = why ? unused : null;
    if (why) for (const { sent } of this.#fields.values()) sent.length = 0;
    showError("#refusal", why, "The page keeps the earlier run. ");
    this.#mark()?.parentNode.scrollIntoView({ block: "nearest" });
  }

  // Returns the first control that it has marked.
  #mark() {
    for (const [key, { input, unused }] of this.#fields) {
      const used = this.#state.settings[key];
      const isUnused = !!this.#unused?.includes(key) && input.value !== used;
      input.setAttribute("aria-invalid", isUnused);
      unused.textContent = isUnused ? `Not applied. This run has ${used === "" ? "none" : used}.` : "";
    }
    return find("[aria-invalid=true]");
  }

  show(state) {
    const before = this.#state;
    const isRebuilt = JSON.stringify(state.controls) !== JSON.stringify(before.controls);
    this.#state = state;
    if (isRebuilt) this.#build(state.controls);
    showText("#play", state.is_playing ? "Pause" : "Play");
    for (const selector of ["#play", "#step-once"]) enable(find(selector), state.can_step);
    const speeds = [...new Set([...SPEEDS, state.speed ?? 1])].sort((a, b) => a - b);
    const options = speeds.map((speed) => [`${speed}`, `${counted(speed, "step")}/s`]);
    offer(find("#speed"), [...options, ["max", "full speed"]], `${state.speed ?? "max"}`);
    const isNewRun = isRebuilt || state.run !== before.run;
    for (const [key, { input, slider, sent }] of this.#fields) {
      const [value, isNews] = [state.settings[key], state.settings[key] !== before.settings[key]];
      // The answer to one text must not replace a later one, whether that has been sent or not.
      if (isNews || isNewRun) sent.splice(0, sent.indexOf(value) + 1 || Infinity);
      const isAhead = sent.length || (input === this.#beingTyped && input === document.activeElement);
      if ((isNews || isNewRun) && !isAhead && input.value !== value) input.value = value;
      if (slider && input.value === value && slider !== document.activeElement) slider.value = value;
    }
    // A refusal that marks no control is about the code, or about a value that has been replaced.
    const mayBeMended = ["edits", "settings"].some((name) => JSON.stringify(state[name]) !== JSON.stringify(before[name]));
    if (isNewRun || (this.#unused && mayBeMended && !this.#mark())) this.refuse("");
  }
}

// A plain link would say nothing while a step is finished first, nor why it has failed.
async function download(event) {
  event.preventDefault();
  showText("#download-note", "The download begins when the present step has ended.");
  try {
    const answer = await fetch("results.zip");
    if (!answer.ok) return showText("#download-note", await answer.text());
    const href = URL.createObjectURL(await answer.blob());
    element("a", { href, download: "results.zip" }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
    showText("#download-note", "");
  } catch {
    showText("#download-note", "The download has failed, as hubbub serve does not answer.");
  }
}
