// Play, pause, step, reset and speed, and a control for each setting.

import { button, element, find, mount, onChange, select, setQuietly } from "./dom.js";

const SPEEDS = [1, 2, 5, 10, 20, 50, 100];
const FILLS = { sizing_mode: "stretch_width", margin: 0 };

export class Controls {
  #inputs = new Map();
  #sliders = new Map();
  #settings = {};
  #isPlaying = false;

  constructor(controls, send) {
    const bar = find("#transport");
    const toggle = () => send({ do: this.#isPlaying ? "pause" : "play" });
    this.play = button(bar, "Play", toggle, { button_type: "primary", width: 70 });
    this.step = button(bar, "Step", () => send({ do: "step" }));
    button(bar, "Reset", () => send({ do: "reset", to: this.#typed() }));
    this.speed = select(bar, "", [], (to) => send({ do: "speed", to: to === "max" ? null : +to }));
    for (const control of controls) {
      this.#add(control, () => send({ do: "set", to: this.#typed() }));
    }
  }

  #add({ key, doc, choices, slider, is_option }, apply) {
    const section = find(is_option ? "#options" : "#parameters");
    const holder = element("div");
    holder.dataset.setting = key;
    section.hidden = false;
    section.querySelector(".controls").append(holder);
    const input = choices
      ? select(holder, key, choices, apply, FILLS)
      : mount(holder, onChange(new Bokeh.Widgets.TextInput({ title: key, ...FILLS }), apply));
    this.#inputs.set(key, input);
    if (slider) {
      const bare = { title: null, show_value: false, tooltips: false, value: slider.start };
      const made = new Bokeh.Widgets.Slider({ ...slider, ...bare, ...FILLS, margin: [2, 4] });
      onChange(made, (value) => setQuietly(input, { value: String(+value.toPrecision(10)) }));
      this.#sliders.set(key, mount(holder, onChange(made, apply, "value_throttled")));
    }
    holder.append(element("p", { className: "note" }, doc ?? ""));
  }

  #typed() {
    return Object.fromEntries([...this.#inputs].map(([key, input]) => [key, input.value]));
  }

  show(state) {
    this.#isPlaying = state.is_playing;
    this.play.setv({ label: state.is_playing ? "Pause" : "Play", disabled: !state.can_step });
    this.step.disabled = !state.can_step;
    const speeds = [...new Set([...SPEEDS, state.speed ?? 1])].sort((a, b) => a - b);
    const options = speeds.map((speed) => [`${speed}`, `${speed} step${speed === 1 ? "" : "s"}/s`]);
    options.push(["max", "full speed"]);
    setQuietly(this.speed, { options, value: `${state.speed ?? "max"}` });
    // Only news is taken over: what was typed and refused stays, so that it can be put right.
    for (const [key, input] of this.#inputs) {
      const value = state.settings[key];
      if (value === this.#settings[key]) continue;
      setQuietly(input, { value });
      const slider = this.#sliders.get(key);
      if (slider && isFinite(value)) setQuietly(slider, { value: +value, value_throttled: +value });
    }
    this.#settings = state.settings;
  }
}
