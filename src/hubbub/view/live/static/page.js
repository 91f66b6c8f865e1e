// Keeps a socket to the server, and hands each frame to the panels that it changes.

import { Charts } from "./charts.js";
import { Controls } from "./controls.js";
import { find, mount, onChange, setQuietly } from "./dom.js";
import { showAgent, showCluster, showRoster, showValues } from "./lists.js";
import { Sequence } from "./sequence.js";
import { Space } from "./space.js";
import { Store } from "./wire.js";

const PANELS = ["step", "date", "usage", "trouble", "metrics", "mail", "agent", "values", "roster", "cluster"];
const wishes = { space: "", color_by: "", inspect: "", agent: "", conversation: "", flow: "" };
let socket, store, parts, introduced;

function send(command) {
  if (socket.readyState === WebSocket.OPEN) socket.send(JSON.stringify(command));
}

function look(at) {
  send({ do: "look", at: Object.assign(wishes, at) });
}

function showText(selector, text) {
  Object.assign(find(selector), { textContent: text ?? "", hidden: !text });
}

function build({ title, about, controls, outlines }) {
  document.title = `${title} · hubbub`;
  showText("#title", title);
  showText("#about", about);
  const inspect = (name) => look({ inspect: name });
  const finder = new Bokeh.Widgets.TextInput({ placeholder: "Inspect by name", sizing_mode: "stretch_width", margin: 0 });
  mount(find("#finder"), onChange(finder, (name) => inspect(name.trim())));
  find("#agent button").onclick = () => (setQuietly(finder, { value: "" }), inspect(""));
  const [charts, sequence] = [new Charts(), new Sequence(wishes, look)];
  return {
    controls: new Controls(controls, send),
    space: new Space(outlines, wishes, look),
    step: (step) => showText("#step", (step ?? 0).toLocaleString("en")),
    date: (text) => showText("#date", text),
    usage: (text) => showText("#usage", text),
    trouble: (text) => showText("#trouble", text),
    metrics: () => charts.show(store),
    mail: (mail) => sequence.show(mail),
    agent: showAgent,
    values: showValues,
    roster: (roster) => showRoster(roster, inspect),
    cluster: (containers) => showCluster(containers, inspect),
  };
}

function hear({ introduction, state }) {
  if (introduction) {
    const text = JSON.stringify(introduction);
    if (introduced && introduced !== text) return location.reload(); // another model is served now
    introduced = text;
    parts ??= build(introduction);
    document.body.classList.remove("offline");
    look({});
  }
  parts.controls.show(state);
  showText("#status", state.status);
  showText("#error", state.error);
  showText("#fingerprint", state.fingerprint && `fingerprint ${state.fingerprint}`);
}

function draw(buffer, isFirst) {
  const from = socket;
  // The next frame is asked for only when this one reaches the screen, so a hidden tab gets none.
  requestAnimationFrame(() => {
    if (from !== socket) return;
    send({ do: "ready" });
    if (isFirst) store = new Store();
    const changed = store.take(buffer);
    for (const name of PANELS) if (isFirst || changed.has(name)) parts[name](store.panels[name]);
    parts.space.show(store, changed);
  });
}

function connect() {
  let frames = 0;
  socket = new WebSocket(new URL("socket", location.href).href.replace(/^http/, "ws"));
  socket.binaryType = "arraybuffer";
  socket.onmessage = ({ data }) => (typeof data === "string" ? hear(JSON.parse(data)) : draw(data, !frames++));
  socket.onclose = () => {
    document.body.classList.add("offline");
    showText("#status", "reconnecting");
    setTimeout(connect, 700);
  };
}

// The token is in a cookie by now, and need not show on a projector.
history.replaceState(null, "", location.pathname);
connect();
