// What this page has chosen to look at. The server builds its frames to suit: see wishes.py.

import { element, find, numeral, onClick } from "./dom.js";

const MOST_OPENINGS = 2;
export const NO_FILTERS = { agent: "", conversation: "", flow: "", first: 0 };
export const wishes = { space: "", color_by: "", inspect: "", all_digits: false, ...NO_FILTERS, opened: [] };
export const news = new EventTarget(); // a "look" for each change

export function look(at) {
  Object.assign(wishes, at);
  news.dispatchEvent(new CustomEvent("look", { detail: at }));
}

const openings = (key) => wishes.opened.filter((each) => each === key).length;

export const canOpen = (key) => openings(key) < MOST_OPENINGS;

export const open = (key) => look({ opened: [...wishes.opened, key] });

// What follows a text or a list. `rest` says how much of it is left out, if any is.
export function moreOrLess(key, rest) {
  const button = (action, label) => element("button", { class: "link", [`data-${action}`]: key }, label);
  const sign = typeof rest === "number" ? `… and ${numeral(rest)} more` : "…";
  return element("span", { class: "more" },
    rest && element("span", {}, sign),
    rest && (canOpen(key) ? button("open", "show more") : element("i", {}, "too much for this page")),
    openings(key) && button("shut", "show less"));
}

// A value as text.py describes it.
export const valueOf = ({ key, text, is_cut, is_rounded }, tag = "span") =>
  [element(tag, { class: is_rounded ? "rounded" : null }, text), moreOrLess(key, is_cut)];

find("#digits").onchange = ({ target }) => look({ all_digits: target.checked });
onClick("open", open);
onClick("shut", (key) => look({ opened: wishes.opened.filter((each) => each !== key) }));
onClick("inspect", (inspect) => look({ inspect }));
