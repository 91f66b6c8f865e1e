// Building blocks of the page. Text from a model only ever becomes a text node or an attribute.

export const find = (selector) => document.querySelector(selector);

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) if (value !== null) node.setAttribute(name, value);
  for (const child of children.flat()) if (child) node.append(child);
  return node;
}

export const element = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);

export const shape = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const numeral = (number) => number.toLocaleString("en");

export const counted = (count, noun) => `${numeral(count)} ${noun}${count === 1 ? "" : "s"}`;

export function showText(selector, text) {
  const node = find(selector);
  if (node.textContent !== (text ?? "")) node.textContent = text ?? "";
  node.hidden = !text;
}

// A button that was disabled outright would lose the keyboard's focus.
export const enable = (button, isOn) => button.setAttribute("aria-disabled", !isOn);

// Makes the children of `parent` look like `wanted`, and keeps the nodes that it can. So focus,
// scrolling and a click that has begun outlast a frame. Nodes are matched by data-key, or in order.
export function patch(parent, ...wanted) {
  const [old, fresh] = [keyed(parent.childNodes), keyed(element("div", {}, ...wanted).childNodes)];
  const hadFocus = parent.contains(document.activeElement);
  for (const [key, node] of old) if (!fresh.has(key)) node.remove();
  let next = parent.firstChild;
  for (const [key, node] of fresh) {
    const kept = old.get(key);
    if (kept && !kept.isEqualNode(node)) update(kept, node);
    if (kept && kept === next) next = next.nextSibling;
    else parent.insertBefore(kept ?? node, next);
  }
  if (parent.role === "toolbar") keepOneStop(parent);
  if (hadFocus && !parent.contains(document.activeElement)) {
    parent.querySelector("[tabindex='0'], button")?.focus({ preventScroll: true });
  }
}

function keyed(nodes) {
  let place = 0;
  return new Map([...nodes].map((node) => [`${node.nodeName} ${node.dataset?.key ?? `\n${place++}`}`, node]));
}

function update(kept, node) {
  if (node.nodeType === Node.TEXT_NODE) return void (kept.data = node.data);
  for (const name of kept.getAttributeNames()) if (!node.hasAttribute(name)) kept.removeAttribute(name);
  for (const { name, value } of node.attributes) if (kept.getAttribute(name) !== value) kept.setAttribute(name, value);
  patch(kept, [...node.childNodes]);
}

// A toolbar is one stop for the Tab key, and the arrow keys move inside it.
const stopsOf = (toolbar) => [...toolbar.querySelectorAll("[tabindex]")];

export function keepOneStop(toolbar) {
  const stops = stopsOf(toolbar);
  const chosen = stops.find((each) => each === document.activeElement) ?? stops[0];
  for (const each of stops) each.tabIndex = each === chosen ? 0 : -1;
}

addEventListener("focusin", ({ target }) => {
  const toolbar = target.closest?.("[role=toolbar]");
  if (toolbar) keepOneStop(toolbar);
});

addEventListener("keydown", (event) => {
  const toolbar = event.target.closest?.("[role=toolbar]");
  if (!toolbar || event.altKey || event.ctrlKey || event.metaKey) return;
  const stops = stopsOf(toolbar);
  const at = stops.indexOf(event.target);
  const to = { ArrowLeft: at - 1, ArrowUp: at - 1, ArrowRight: at + 1, ArrowDown: at + 1, Home: 0, End: stops.length - 1 };
  if (event.key in to) stops[to[event.key]]?.focus();
  else if (["Enter", " "].includes(event.key)) event.target.dispatchEvent(new MouseEvent("click", { bubbles: true }));
  else return;
  event.preventDefault();
});

// Calls `react` with the value of data-`name`, for a click on any element that has it.
export function onClick(name, react) {
  addEventListener("click", ({ target }) => {
    const value = target.closest?.(`[data-${name}]`)?.getAttribute(`data-${name}`);
    if (value !== undefined) react(value);
  });
}

// Gives a list its options, as pairs of a value and a label.
export function offer(select, options, value) {
  const option = ([value, label]) => element("option", { value, "data-key": value }, label);
  const known = options.some(([each]) => each === value);
  patch(select, [...options, ...(known ? [] : [[value, value]])].map(option));
  if (select.value !== value) select.value = value;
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

export function onNewWidth(node, react) {
  let width = 0;
  new ResizeObserver(([{ contentRect }]) => width !== (width = contentRect.width) && react()).observe(node);
}
