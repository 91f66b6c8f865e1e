// The canvas: its size, zoom and centre, and the agent that is picked.

import { columns, drawCrowd } from "./crowd.js";
import { find, offer, onNewWidth } from "./dom.js";
import { followGestures } from "./gestures.js";
import { showLegend } from "./legend.js";
import { MapScenery, showScaleBar } from "./maps.js";
import { drawScenery } from "./scenery.js";
import { look, news, wishes } from "./wishes.js";

const MARGIN = 2;
const SYMBOL_PIXELS = 10;
const REST_MS = 150; // without a move, after which a slow map is drawn afresh

function drawStill(pen, { scale, left, top }, { image, view }) {
  const factor = scale / view.scale;
  pen.resetTransform();
  pen.fillStyle = "#fff";
  pen.fillRect(0, 0, pen.canvas.width, pen.canvas.height);
  pen.imageSmoothingEnabled = false;
  pen.drawImage(image, left - view.left * factor, top - view.top * factor, image.width * factor, image.height * factor);
}

export class Space {
  #canvas = find("#space canvas");
  #pen = this.#canvas.getContext("2d", { alpha: false });
  #scenery = new OffscreenCanvas(1, 1);
  #sceneryPixels = null;
  #map = new MapScenery();
  #still = null; // while a slow map is moved: its last drawing, with the view of that
  #rest = 0;
  #hiddenLayers = new Set();
  #zoom = 1;
  #centre = null; // in the space's coordinates; null for its middle
  #framed = "";
  #follows = true;
  #view;
  #store;

  outlines = [];

  constructor() {
    find("#which-space").onchange = ({ target }) => look({ space: target.value });
    find("#color-by").onchange = ({ target }) => look({ color_by: target.value });
    find("#zoom-in").onclick = () => this.#zoomBy(1.6);
    find("#zoom-out").onclick = () => this.#zoomBy(1 / 1.6);
    find("#fit").onclick = () => this.#zoomBy(0);
    find("#legend").onchange = ({ target }) => {
      this.#hiddenLayers[target.checked ? "delete" : "add"](target.name);
      this.#redraw();
    };
    followGestures(this.#canvas, {
      pan: (dx, dy) => this.#pan(dx, dy),
      zoom: (factor, point) => this.#zoomBy(factor, point && this.#pointAt(point)),
      pick: (point) => this.#pick(this.#pointAt(point)),
    });
    news.addEventListener("look", ({ detail }) => {
      if (!detail.inspect) return;
      this.#follows = true;
      if (detail.inspect === this.#store?.panels.agent?.name) this.#redraw(); // no frame will come for that
    });
    onNewWidth(find("#space"), () => this.#redraw());
    addEventListener("resize", () => this.#redraw());
  }

  show(store, changed) {
    this.#store = store;
    const { space, legend } = store.panels;
    find("#space").hidden = !space;
    if (!space) return void find("main").classList.remove("wide");
    const choices = (none, names) => [["", none], ...names.map((name) => [name, name])];
    if (changed.has("legend") || changed.has("space")) {
      offer(find("#which-space"), choices(space.spaces[0], space.spaces.slice(1)), wishes.space);
      find("#which-space").hidden = space.spaces.length < 2;
    }
    if (changed.has("legend")) {
      offer(find("#color-by"), choices("colour by…", legend.color_choices), wishes.color_by);
      showLegend(legend, this.#hiddenLayers);
    }
    if (this.#framed !== (this.#framed = `${space.name} ${space.kind} ${space.extent}`)) {
      [this.#zoom, this.#centre, this.#still] = [1, null, null];
    }
    const [x0, y0, x1, y1] = space.bounds;
    find("main").classList.toggle("wide", space.kind === "continuous" && x1 - x0 > 1.8 * (y1 - y0));
    const hasAgentNews = changed.has("agents") || changed.has("agent");
    if (changed.has("space") || changed.has("map") || (hasAgentNews && this.#followed())) this.#redraw();
    else if (hasAgentNews) this.#drawAgents();
  }

  #inspectedRow() {
    const id = this.#store.panels.agent?.id;
    return id === undefined ? -1 : this.#store.arrays["agents.ids"].indexOf(id);
  }

  // Zoomed in, the view keeps to the inspected agent until it is dragged away.
  #followed() {
    const n = this.#zoom > 1 && this.#follows ? this.#inspectedRow() : -1;
    return n < 0 ? null : this.#store.arrays["agents.xy"].subarray(2 * n, 2 * n + 2);
  }

  #redraw() {
    const space = this.#store?.panels.space;
    if (!space) return;
    const [canvas, ratio] = [this.#canvas, devicePixelRatio];
    const [x0, y0, x1, y1] = space.bounds;
    const natural = (canvas.clientWidth * (y1 - y0)) / (x1 - x0);
    const height = Math.round(Math.max(90, Math.min(natural, Math.max(320, innerHeight - 185))));
    const size = { width: Math.round(canvas.clientWidth * ratio) || 1, height: Math.round(height * ratio) };
    if (canvas.width !== size.width || canvas.height !== size.height || this.#scenery.width !== size.width) {
      canvas.style.height = `${height}px`;
      Object.assign(canvas, size);
      Object.assign(this.#scenery, size);
    }
    const fit = Math.min((size.width - 2 * MARGIN) / (x1 - x0), (size.height - 2 * MARGIN) / (y1 - y0));
    const scale = fit * this.#zoom;
    const [x, y] = this.#followed() ?? this.#centre ?? [(x0 + x1) / 2, (y0 + y1) / 2];
    this.#centre = [Math.max(x0, Math.min(x, x1)), Math.max(y0, Math.min(y, y1))];
    const [left, top] = [size.width / 2 - this.#centre[0] * scale, size.height / 2 + this.#centre[1] * scale];
    this.#view = { scale, left, top, ratio };
    const pen = this.#scenery.getContext("2d", { alpha: false, willReadFrequently: true });
    if (this.#still) drawStill(pen, this.#view, this.#still);
    else drawScenery(pen, this.#view, space, this.#store.arrays, this.#hiddenLayers, this.outlines, this.#map);
    find("#scale").hidden = !space.map;
    if (space.map) showScaleBar(find("#scale"), this.#view);
    this.#sceneryPixels = null;
    this.#drawAgents();
  }

  // After a drag or a zoom. A map that is slow to draw moves as a picture, until it comes to rest.
  #move() {
    if (this.#store.panels.space?.map && this.#map.isSlow) {
      if (!this.#still) {
        const image = new OffscreenCanvas(this.#scenery.width, this.#scenery.height);
        image.getContext("2d", { willReadFrequently: true }).drawImage(this.#scenery, 0, 0);
        this.#still = { image, view: this.#view };
      }
      clearTimeout(this.#rest);
      this.#rest = setTimeout(() => ((this.#still = null), this.#redraw()), REST_MS);
    }
    this.#redraw();
  }

  // On a map, agents of no given size are symbols, which stop growing with the zoom. Their rims
  // show a grey one on a grey road.
  #crowd() {
    const [crowd, symbol] = [columns(this.#store.arrays), this.#store.panels.space.map?.symbol_size];
    if (!symbol) return crowd;
    const shrunk = Math.min(symbol, (SYMBOL_PIXELS * this.#view.ratio) / this.#view.scale);
    return { ...crowd, hasRims: true, sizes: crowd.sizes.map((size) => (size === symbol ? shrunk : size)) };
  }

  #drawAgents() {
    const [pen, scenery, crowd] = [this.#pen, this.#scenery, this.#crowd()];
    const pixels = () =>
      (this.#sceneryPixels ??= scenery.getContext("2d").getImageData(0, 0, scenery.width, scenery.height));
    drawCrowd(pen, this.#view, crowd, this.outlines, scenery, pixels);
    const n = this.#inspectedRow();
    if (n >= 0) {
      const { scale, left, top, ratio } = this.#view;
      const radius = 0.72 * crowd.sizes[n * crowd.sizeStep] * scale + 4 * ratio;
      pen.beginPath();
      pen.arc(left + crowd.xy[2 * n] * scale, top - crowd.xy[2 * n + 1] * scale, radius, 0, 2 * Math.PI);
      for (const [strokeStyle, width] of [["#fff", 5], ["#000", 2]]) {
        Object.assign(pen, { strokeStyle, lineWidth: width * ratio }).stroke();
      }
    }
    this.#canvas.dataset.drawings = +(this.#canvas.dataset.drawings ?? 0) + 1;
  }

  #pointAt([x, y]) {
    const { scale, left, top, ratio } = this.#view;
    return [(x * ratio - left) / scale, (top - y * ratio) / scale];
  }

  // The point `fixed` stays where it is on the screen.
  #zoomBy(factor, fixed = this.#centre) {
    const zoom = Math.max(1, Math.min(this.#zoom * factor, 5000));
    const moved = this.#centre.map((at, axis) => fixed[axis] + ((at - fixed[axis]) * this.#zoom) / zoom);
    [this.#zoom, this.#centre] = [zoom, zoom === 1 ? null : moved];
    this.#move();
  }

  #pan(dx, dy) {
    if (this.#zoom === 1) return false;
    const { scale, ratio } = this.#view;
    this.#follows = false;
    this.#centre = [this.#centre[0] - (dx * ratio) / scale, this.#centre[1] + (dy * ratio) / scale];
    this.#move();
    return true;
  }

  #pick([x, y]) {
    const { count, ids, xy, sizes, sizeStep } = this.#crowd();
    const slack = (8 * this.#view.ratio) / this.#view.scale;
    let [inspect, least] = ["", Infinity];
    for (let n = 0; n < count; n++) {
      const distance = Math.hypot(xy[2 * n] - x, xy[2 * n + 1] - y);
      if (distance <= least && distance < sizes[n * sizeStep] / 2 + slack) [inspect, least] = [`#${ids[n]}`, distance];
    }
    look({ inspect });
  }
}
