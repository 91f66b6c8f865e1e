// Errors and notices. They stay at the top of the window, with the buttons.

import { find } from "./dom.js";

const shown = {};

// The line that names the error comes first, and a traceback can be folded away.
export function showError(selector, text, lead = "") {
  if (shown[selector] === (shown[selector] = text)) return;
  const [box, all] = [find(selector), (text ?? "").trimEnd().split("\n")];
  const start = Math.max(0, all.findIndex((line) => /^\S/.test(line)));
  const [cause, ...lines] = [...all.slice(start), ...all.slice(0, start)];
  box.querySelector("summary").textContent = lead + cause;
  Object.assign(box.querySelector("pre"), { textContent: lines.join("\n"), hidden: !lines.length });
  Object.assign(box, { hidden: !text, open: true });
  box.classList.toggle("short", !lines.length);
  noteHeight();
}

// So that nothing is scrolled to a place behind the top of the page.
function noteHeight() {
  const height = find("#top").offsetHeight || find("#alerts").offsetHeight;
  document.documentElement.style.setProperty("--top", `${height}px`);
}

const observer = new ResizeObserver(noteHeight);
for (const selector of ["#top", "#alerts"]) observer.observe(find(selector));
