// What lies under the agents on a map: areas, rasters, the file's other features, and roads.
// The shapes ("map.*") come once, and only their colours come with the frames.

import { drawImage, inkAt, multiplied } from "./scenery.js";

const MOST_STROKED = 15000; // roads in sight; of more, the thin ones go straight into the pixels
const MOST_AT_ONCE = 25000; // points; a drawing of more is too slow to follow the pointer

export class MapScenery {
  #ground = new OffscreenCanvas(1, 1); // all but the roads, which change colour more often
  #groundIsOf = [];
  #groundPoints = 0;
  isSlow = false;

  // `layersOn(part)` gives the colours of the layers that are shown on a part of the map.
  draw(pen, view, space, arrays, layersOn) {
    const { width, height } = pen.canvas;
    const [areaLayers, rasters] = [layersOn("areas"), layersOn("raster")];
    const shapes = ["rings", "rings.starts", "areas", "lines", "lines.starts", "dots"].map((name) => arrays[`map.${name}`]);
    const isOf = [width, height, ...Object.values(view), ...space.bounds, ...shapes, ...areaLayers, ...rasters];
    if (isOf.length !== this.#groundIsOf.length || isOf.some((each, n) => each !== this.#groundIsOf[n])) {
      this.#groundIsOf = isOf;
      const ground = Object.assign(this.#ground, { width, height }).getContext("2d", { alpha: false, willReadFrequently: true });
      this.#groundPoints = drawGround(ground, view, space, arrays, multiplied(areaLayers), multiplied(rasters));
    }
    pen.drawImage(this.#ground, 0, 0);
    let points = this.#groundPoints;
    for (let n = 0; n < space.map.roads; n++) {
      const [inks] = layersOn(`roads${n}`);
      const plain = inks ? space.layers.find(([, on]) => on === `roads${n}`)[2] : space.map.colors.road;
      points += drawRoads(pen, view, linesOf(arrays, `roads${n}`), inks, plain);
    }
    this.isSlow = points > MOST_AT_ONCE;
  }
}

const boxesOf = new WeakMap();

// Line n runs through the points from starts[n] to starts[n + 1], inside the nth box.
function linesOf(arrays, name) {
  const [xy, starts] = [arrays[`map.${name}`], arrays[`map.${name}.starts`]];
  if (boxesOf.get(xy)?.starts !== starts) {
    const boxes = new Float32Array(4 * (starts.length - 1));
    for (let n = 0; n + 1 < starts.length; n++) {
      let [x0, y0, x1, y1] = [Infinity, Infinity, -Infinity, -Infinity];
      for (let at = 2 * starts[n]; at < 2 * starts[n + 1]; at += 2) {
        (x0 = Math.min(x0, xy[at])), (x1 = Math.max(x1, xy[at]));
        (y0 = Math.min(y0, xy[at + 1])), (y1 = Math.max(y1, xy[at + 1]));
      }
      boxes.set([x0, y0, x1, y1], 4 * n);
    }
    boxesOf.set(xy, { xy, starts, boxes });
  }
  return boxesOf.get(xy);
}

// The lines from `first` to before `end` whose boxes reach into the canvas.
function inSight({ width, height }, { scale, left, top }, { boxes }, first = 0, end = boxes.length / 4) {
  const [x0, x1, y0, y1] = [-left / scale, (width - left) / scale, (top - height) / scale, top / scale];
  const rows = [];
  for (let n = first; n < end; n++) {
    if (boxes[4 * n] <= x1 && boxes[4 * n + 1] <= y1 && boxes[4 * n + 2] >= x0 && boxes[4 * n + 3] >= y0) rows.push(n);
  }
  return rows;
}

// Begins a path of some lines, without the points that add less than a pixel. Returns its points.
function trace(pen, { scale, left, top }, { xy, starts }, rows) {
  let count = 0;
  pen.beginPath();
  for (const n of rows) {
    const [first, last] = [2 * starts[n], 2 * starts[n + 1] - 2];
    let [lastX, lastY] = [0, 0];
    for (let at = first; at <= last; at += 2) {
      const x = left + xy[at] * scale;
      const y = top - xy[at + 1] * scale;
      if (at === first) pen.moveTo(x, y);
      else if (at === last || Math.abs(x - lastX) + Math.abs(y - lastY) > 1) pen.lineTo(x, y);
      else continue;
      (lastX = x), (lastY = y), count++;
    }
  }
  return count;
}

// In batches, as the time for one path grows faster than its length.
function stroke(pen, view, lines, rows) {
  let count = 0;
  for (let at = 0; at < rows.length; at += 100) {
    count += trace(pen, view, lines, rows.slice(at, at + 100));
    pen.stroke();
  }
  return count;
}

function drawGround(pen, view, space, arrays, areaInks, rasterInks) {
  const { scale, left, top, ratio } = view;
  const { land, border, feature } = space.map.colors;
  const [rings, lines] = [linesOf(arrays, "rings"), linesOf(arrays, "lines")];
  const [areas, dots] = [arrays["map.areas"], arrays["map.dots"]];
  let points = 0;
  pen.fillStyle = "#fff";
  pen.fillRect(0, 0, pen.canvas.width, pen.canvas.height);
  pen.fillStyle = land;
  for (let at = 0; at < areas.length && (areaInks || !rasterInks); at += 3) {
    const rows = inSight(pen.canvas, view, rings, areas[at + 1], areas[at + 2]);
    if (!rows.length) continue;
    if (areaInks) pen.fillStyle = inkAt(areaInks, areas[at]);
    points += trace(pen, view, rings, rows);
    pen.fill();
  }
  if (rasterInks) {
    pen.save();
    pen.setTransform(scale, 0, 0, -scale, left, top);
    pen.globalCompositeOperation = "multiply";
    drawImage(pen, space, rasterInks);
    pen.restore();
  }
  const outlined = inSight(pen.canvas, view, rings);
  Object.assign(pen, { strokeStyle: border, lineWidth: Math.min(1, 20 / Math.sqrt(outlined.length)) });
  points += stroke(pen, view, rings, outlined);
  Object.assign(pen, { strokeStyle: feature, fillStyle: feature, lineWidth: 1 });
  points += stroke(pen, view, lines, inSight(pen.canvas, view, lines));
  const side = (dots.length > 2000 ? 2 : 4) * ratio;
  for (let at = 0; at < dots.length; at += 2) {
    pen.fillRect(left + dots[at] * scale - side / 2, top - dots[at + 1] * scale - side / 2, side, side);
  }
  return points + dots.length / 2;
}

const channels = (word) => [word & 255, (word >> 8) & 255, (word >> 16) & 255];

// Those least like `plain` lie on top. The more that lie over a road, the thinner or fainter it
// is, so that a jam shows among a city's streets, and the areas show through them.
function drawRoads(pen, view, roads, inks, plain) {
  const rows = inSight(pen.canvas, view, roads);
  const low = plain.match(/\w\w/g).map((hex) => parseInt(hex, 16));
  const words = inks && new Uint32Array(inks.buffer, inks.byteOffset, inks.length / 4);
  const byWord = new Map();
  for (const n of words ? rows : []) byWord.get(words[n])?.push(n) ?? byWord.set(words[n], [n]);
  const groups = words ? [...byWord].map(([word, group]) => [channels(word), group]) : [[low, rows]];
  const unlike = (color) => color.reduce((sum, each, at) => sum + Math.abs(each - low[at]), 0);
  let image = rows.length > MOST_STROKED && pen.getImageData(0, 0, pen.canvas.width, pen.canvas.height);
  let [points, crowd] = [image ? Infinity : 0, rows.length];
  pen.save();
  for (const [color, group] of groups.sort(([a], [b]) => unlike(a) - unlike(b))) {
    const thickness = Math.min(3, 55 / Math.sqrt(crowd)) * view.ratio;
    if (image && thickness > 1) pen.putImageData(image, 0, 0), (image = null);
    Object.assign(pen, { strokeStyle: `rgb(${color})`, lineWidth: thickness, lineCap: "round", lineJoin: "round" });
    if (image) plot(image, view, roads, group, color, thickness);
    else points += stroke(pen, view, roads, group);
    crowd -= group.length;
  }
  pen.restore();
  if (image) pen.putImageData(image, 0, 0);
  return points;
}

function plot({ data, width, height }, { scale, left, top }, { xy, starts }, rows, color, opacity) {
  for (const n of rows) {
    for (let at = 2 * starts[n]; at < 2 * starts[n + 1] - 2; at += 2) {
      let x = left + xy[at] * scale;
      let y = top - xy[at + 1] * scale;
      const dx = (xy[at + 2] - xy[at]) * scale;
      const dy = (xy[at + 1] - xy[at + 3]) * scale;
      const steps = Math.ceil(Math.max(Math.abs(dx), Math.abs(dy)));
      for (let step = 0; step < steps; step++, x += dx / steps, y += dy / steps) {
        if (x < 0 || y < 0 || x >= width || y >= height) continue;
        const pixel = 4 * ((y | 0) * width + (x | 0));
        for (let c = 0; c < 3; c++) data[pixel + c] += (color[c] - data[pixel + c]) * opacity;
      }
    }
  }
}

// The longest round length that fits in 120 pixels.
export function showScaleBar(bar, { scale, ratio }) {
  const most = (120 * ratio) / scale;
  const power = 10 ** Math.floor(Math.log10(most));
  const metres = power * ([5, 2].find((digit) => digit * power <= most) ?? 1);
  const [number, unit] = metres < 1000 ? [metres, "m"] : [metres / 1000, "km"];
  bar.textContent = `${Number(number.toPrecision(1))} ${unit}`;
  bar.style.width = `${(metres * scale) / ratio}px`;
}
