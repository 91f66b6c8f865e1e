// Keeps a socket to the server, and hands each frame to the panels that it changes.

import { showError } from "./alerts.js";
import { Charts } from "./charts.js";
import { Controls } from "./controls.js";
import { numeral, showText } from "./dom.js";
import { Inspector } from "./inspector.js";
import { showCluster, showRoster, showValues } from "./lists.js";
import { Messages } from "./messages.js";
import { Space } from "./space.js";
import { Store } from "./wire.js";
import { NO_FILTERS, look, news, wishes } from "./wishes.js";

const SILENT_SECONDS = 3; // the server speaks each second
const OUTAGES = {
  reconnecting: "The connection to hubbub serve is lost. The page shows what it last heard, and keeps trying.",
  "not responding": "hubbub serve does not answer. The page shows what it last heard.",
};
let socket, store, state;
let drawnRun = null; // the name of the run that the panels show
let outage = "";
let silentSeconds = 0;

function send(command) {
  if (socket.readyState === WebSocket.OPEN) socket.send(JSON.stringify(command));
}

const [controls, space, charts] = [new Controls(send), new Space(), new Charts()];
const [messages, inspector] = [new Messages(), new Inspector()];
const PANELS = {
  step: (step) => showText("#step", step == null ? "–" : numeral(step)),
  date: (text) => showText("#date", text),
  usage: (text) => showText("#usage", text),
  trouble: (text) => showError("#trouble", text, "This step cannot be drawn in full. "),
  mail: (mail) => messages.show(mail),
  values: showValues,
  roster: () => showRoster(store.panels),
  recovery: (text) => showText("#recovery", text),
  cluster: () => (showRoster(store.panels), showCluster(store.panels.cluster)),
};

function showStatus() {
  const isOld = drawnRun !== null && (state.is_replaced || drawnRun !== state.run);
  const isEmpty = state && drawnRun === null && ["stepping", "busy", "drawing"].includes(state.status);
  document.body.classList.toggle("offline", !!outage);
  document.body.classList.toggle("old", isOld);
  showText("#status", outage || state.status);
  showText("#detail", outage ? "" : state.detail);
  showText("#notice", OUTAGES[outage]
    ?? (isOld ? "The faded panels show the previous run, until the new one has been set up."
      : isEmpty ? "The panels appear when the model has finished this step." : ""));
}

function showState() {
  const { title, about, edits, fingerprint, is_replaced } = state;
  const edited = is_replaced ? [] : edits.map(([name]) => name);
  document.title = `${title} · hubbub`;
  showText("#title", title);
  showText("#about", about);
  const files = `${edited.join(", ")} ${edited.length > 1 ? "have" : "has"}`;
  showText("#edited", edited.length ? `${files} changed since this run began. Press Reset to run the new code.` : "");
  showError("#error", state.error);
  showText("#fingerprint", fingerprint);
  controls.show(state);
}

function hear(said) {
  if (said.outlines) {
    space.outlines = said.outlines;
    look({});
  }
  if (said.state) {
    state = said.state;
    showState();
  }
  if (said.refusal) controls.refuse(said.refusal, said.unused);
}

function draw(buffer) {
  const [from, run] = [socket, state.run];
  // The next frame is asked for only when this one reaches the screen, so a hidden tab gets none.
  requestAnimationFrame(() => {
    if (from !== socket || run !== state.run) return;
    send({ do: "ready" });
    const isFirst = store?.from !== from || run !== drawnRun;
    if (isFirst) store = Object.assign(new Store(), { from });
    if (isFirst && drawnRun !== null && run !== drawnRun) {
      for (const part of [messages, inspector, charts]) part.forget();
      look(NO_FILTERS);
    }
    drawnRun = run;
    const changed = store.take(buffer);
    for (const [name, show] of Object.entries(PANELS)) if (isFirst || changed.has(name)) show(store.panels[name]);
    if (isFirst || changed.has("step") || changed.has("metrics")) charts.show(store);
    inspector.show(store.panels, isFirst || changed.has("agent"));
    space.show(store, changed);
    if (isFirst) showStatus();
  });
}

function connect() {
  socket = new WebSocket(new URL("socket", location.href).href.replace(/^http/, "ws"));
  socket.binaryType = "arraybuffer";
  socket.onmessage = ({ data }) => {
    silentSeconds = 0;
    if (typeof data !== "string") return draw(data);
    hear(JSON.parse(data));
    outage = "";
    showStatus();
  };
  socket.onclose = () => {
    outage = "reconnecting";
    showStatus();
    setTimeout(connect, 700);
  };
}

// Ticks are counted, not the clock, which also runs while this page is too busy to listen.
setInterval(() => {
  if (++silentSeconds <= SILENT_SECONDS || outage) return;
  outage = "not responding";
  showStatus();
}, 1000);

news.addEventListener("look", () => send({ do: "look", at: wishes }));
// The token is in a cookie by now, and need not show on a projector.
history.replaceState(null, "", location.pathname);
connect();
