// Building blocks of the page. Text from a model only ever becomes a text node.

export const find = (selector) => document.querySelector(selector);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function shape(tag, attributes = {}, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

export const brief = (number) => String(Number(number.toPrecision(4)));

// Puts a Bokeh widget or plot into `parent`, and returns it.
export function mount(parent, model) {
  const holder = element("div");
  parent.append(holder);
  holders.set(model, holder);
  Bokeh.Plotting.show(model, holder);
  return model;
}

const holders = new WeakMap();
let isQuiet = false;

export function reveal(widget, isShown) {
  holders.get(widget).hidden = !isShown;
}

// Calls `react` when the user changes a widget, but not when `setQuietly` does.
export function onChange(widget, react, property = "value") {
  widget.properties[property].change.connect(() => isQuiet || react(widget[property]));
  return widget;
}

export function setQuietly(widget, values) {
  isQuiet = true;
  try {
    widget.setv(values);
  } finally {
    isQuiet = false;
  }
}

export function button(parent, label, react, options = {}) {
  const made = new Bokeh.Widgets.Button({ label, margin: 0, ...options });
  made.on_click(react);
  return mount(parent, made);
}

export function select(parent, title, options, react, more = {}) {
  const made = new Bokeh.Widgets.Select({ title, options, value: "", margin: 0, ...more });
  return mount(parent, onChange(made, react));
}

// Offers `names` after a first choice that stands for none of them.
export function offer(widget, none, names, value) {
  const all = [...new Set(value ? [...names, value] : names)];
  const options = [["", none], ...all.map((name) => [name, name])];
  if (value !== widget.value || JSON.stringify(options) !== JSON.stringify(widget.options)) {
    setQuietly(widget, { options, value });
  }
}

// Runs `work` soon, but leaves the browser most of its time: the slower it is, the rarer it runs.
export function throttled(work, leastGap) {
  let isDue = false;
  let earliest = 0;
  const run = () => {
    const began = performance.now();
    isDue = false;
    work();
    earliest = began + Math.max(leastGap, 8 * (performance.now() - began));
  };
  return () => {
    if (!isDue) setTimeout(run, earliest - performance.now());
    isDue = true;
  };
}
