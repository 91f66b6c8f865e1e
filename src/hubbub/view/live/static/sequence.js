// The sequence diagram: a lifeline for each party, and an arrow for each message.

import { find, keepOneStop, patch, shape } from "./dom.js";

const COLORS = ["#0072b2", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"];
const [TIMER, DEAD] = ["#8b93a0", "#b3261e"];
const [ROW, LINE, SCROLL_BAR] = [28, 15, 18];
const [WIDEST_NAME, USUAL_LABEL] = [150, 320];
const { compare } = new Intl.Collator("en", { numeric: true });
const colors = new Map(); // of conversations

const ruler = new OffscreenCanvas(1, 1).getContext("2d");
const widthOf = (text) => ruler.measureText(text).width;

function clipped(text, room) {
  let kept = text.slice(0, room / 2);
  if (kept === text && widthOf(text) <= room) return text;
  while (kept && widthOf(`${kept}…`) > room) kept = kept.slice(0, Math.min(kept.length - 1, (kept.length * room) / widthOf(`${kept}…`)));
  return `${kept}…`;
}

// An ACL message's envelope would crowd out what it says.
const gist = (text) => text.slice(0, 1000).replace(/\s+/g, " ").replace(/( :[a-z-]+ \S+)+\)$/, " …)");

// The label of each time, with as few decimals as tell the times apart.
export function timeLabels(rows) {
  const times = [...new Set(rows.map((row) => row.time))];
  const rounded = (decimals) => times.map((time) => `t ${decimals > 16 ? time : +time.toFixed(decimals)}`);
  let decimals = 2;
  while (new Set(rounded(decimals)).size < times.length) decimals++;
  return new Map(rounded(decimals).map((label, n) => [times[n], label]));
}

function partiesOf(rows) {
  const names = [...new Set(rows.flatMap((row) => [row.sender, row.receiver]))];
  const home = (name) => name.split("@")[1] ?? "";
  return names.sort((a, b) => compare(home(a), home(b)) || (b === "ENV") - (a === "ENV") || compare(a, b));
}

// Text keeps its size. What does not fit in the panel is scrolled to.
export function drawSequence(rows, chosen) {
  const [box, parties, times] = [find("#mail .diagram"), partiesOf(rows), timeLabels(rows)];
  const { fontSize, fontFamily } = getComputedStyle(find("#mail .arrows"));
  ruler.font = `${fontSize} ${fontFamily}`;
  const linesOf = (name) => name.split(/(?=@)/, 2).map((line) => clipped(line, WIDEST_NAME)); // a container gets its own
  const headWidth = Math.max(20, ...parties.flatMap(linesOf).map(widthOf)) + 14;
  const headHeight = 8 + LINE * (parties.some((name) => name.includes("@")) ? 2 : 1);
  const [gutter, sight] = [Math.max(0, ...[...times.values()].map(widthOf)) + 6, box.offsetWidth - SCROLL_BAR];
  const { pitch, tiers, margin, isUpright } = spacing(parties.length, sight - gutter, headWidth, headHeight);
  const width = Math.max(sight, gutter + 2 * margin + pitch * (parties.length - 1));
  const places = new Map(parties.map((name, n) => [name, gutter + margin + pitch * n]));
  const [tier, height] = [(isUpright ? headWidth : headHeight) + 2, ROW * rows.length + 10];
  const [namesHeight, middleOf] = [tiers * tier + 2, (n) => 1 + ((n % tiers) + 0.5) * tier];
  const placeOf = (name, n) => `translate(${places.get(name)} ${middleOf(n)}) rotate(${isUpright ? -90 : 0})`;
  const lifeline = (name, y1, y2) => shape("line", { class: "lifeline", x1: places.get(name), x2: places.get(name), y1, y2 });
  const layout = { places, gutter, width, sight };
  fill("#mail .names", width, namesHeight, [
    shape("g", {}, parties.map((name, n) => lifeline(name, middleOf(n), namesHeight))),
    ...parties.map((name, n) => head(name, linesOf(name), placeOf(name, n), headHeight)),
  ]);
  fill("#mail .arrows", width, height, [
    shape("g", {}, parties.map((name) => lifeline(name, 0, height))),
    ...rows.map((row, n) => arrow(row, times.get(row.time), row.time === rows[n - 1]?.time, ROW * n, layout, chosen)),
  ]);
  box.style.scrollPaddingTop = `${namesHeight}px`;
}

// Names stand side by side, or else in two tiers, or else upright.
function spacing(count, room, headWidth, headHeight) {
  const spread = (width) => Math.min(room / (count || 1), (room - width) / Math.max(count - 1, 1));
  const isUpright = spread(headWidth) < headWidth / 2;
  const width = isUpright ? headHeight + 2 : headWidth;
  const pitch = isUpright ? Math.max(spread(width), width) : spread(width);
  return { pitch, tiers: pitch < width ? 2 : 1, margin: Math.max(pitch, width) / 2, isUpright };
}

function fill(selector, width, height, children) {
  const svg = find(selector);
  svg.setAttribute("width", Math.max(0, width));
  svg.setAttribute("height", height);
  patch(svg, children);
  keepOneStop(svg);
}

function head(name, lines, transform, height) {
  const width = Math.max(...lines.map(widthOf)) + 10;
  const button = /^(ENV|all)(@|$)/.test(name) ? {} : { role: "button", tabindex: -1, "data-inspect": name };
  return shape("g", { class: "party", "data-key": name, transform, ...button },
    shape("title", {}, name),
    shape("rect", { x: -width / 2, y: -height / 2, width, height, rx: 5 }),
    lines.map((line, n) => shape("text", { y: 1 + LINE * (n + 1) - height / 2 }, line)));
}

function colorOf({ conversation }) {
  if (colors.size > 1000) colors.clear();
  if (!colors.has(conversation)) colors.set(conversation, COLORS[colors.size % COLORS.length]);
  return colors.get(conversation);
}

function arrow(row, time, isSameTime, top, { places, gutter, width, sight }, chosen) {
  const [from, to, y] = [places.get(row.sender), places.get(row.receiver), ROW - 5];
  const [isTimer, back, span] = [from === to, to > from ? -8 : 8, Math.abs(to - from)];
  const color = row.is_dead ? DEAD : isTimer ? TIMER : colorOf(row);
  const end = row.is_dead ? to + back : to; // it stops short of its receiver
  const path = isTimer ? `M${from} ${y - 13}h20v13H${end}` : `M${from} ${y}H${end}`;
  const tip = row.is_dead ? `M${end - 4} ${y - 4}l8 8m0 -8l-8 8` : `M${to} ${y}l${back} -4v8z`;
  const said = `${row.is_dead ? "not delivered: " : ""}${gist(row.text)}`;
  const text = clipped(said, Math.min(sight - gutter - 4, Math.max(span, USUAL_LABEL)));
  const length = widthOf(text);
  // An arrow that is longer than the panel has its label where it starts.
  const besides = isTimer ? from + 26 + length < width : to > from;
  const wanted = !isTimer && span < sight ? (from + to - length) / 2 : besides ? from + 26 : from - 6 - length;
  const left = Math.max(gutter, Math.min(wanted, width - length - 2));
  const kinds = ["message", isTimer && "timer", row.is_dead && "dead", row.number === chosen && "chosen"];
  const facts = { class: kinds.filter(Boolean).join(" "), role: "button", tabindex: -1, transform: `translate(0 ${top})` };
  const details = `${row.sender} → ${row.receiver}${row.is_dead ? ", not delivered" : ""}: ${row.text}`;
  return shape("g", { ...facts, "data-key": row.number, "data-message": row.number },
    shape("title", {}, details.length > 1000 ? `${details.slice(0, 1000)}…` : details),
    shape("rect", { width, height: ROW }),
    shape("text", { class: isSameTime ? "time again" : "time", y }, time),
    shape("path", { class: "shaft", d: path, stroke: color, "stroke-width": 1.6, fill: "none" }),
    shape("path", { d: tip, fill: color, stroke: row.is_dead ? color : null, "stroke-width": 2 }),
    shape("text", { class: "label", x: left, y: y - 7 }, text));
}
