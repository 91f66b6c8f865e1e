// What lies under the agents: layers, cell borders, roads, edges and nodes.
// `view` maps the space to pixels: x goes to left + x * scale, and y to top - y * scale.

const ROW_PITCH = Math.sqrt(3) / 2;
const MOST_HEXAGONS = 12000;

export function drawScenery(pen, view, space, arrays, hiddenLayers, outlines, map) {
  const { scale, left, top, ratio } = view;
  const [x0, y0, x1, y1] = space.bounds;
  const layersOn = (part) =>
    space.layers.flatMap(([name, on], n) => (on !== part || hiddenLayers.has(name) ? [] : [arrays[`space.layer${n}`]]));
  const inks = multiplied(layersOn("cells"));
  pen.resetTransform();
  pen.fillStyle = "#fff";
  pen.fillRect(0, 0, pen.canvas.width, pen.canvas.height);
  if (space.map) map.draw(pen, view, space, arrays, layersOn);
  pen.setTransform(scale, 0, 0, -scale, left, top);
  pen.lineWidth = ratio / scale;
  pen.strokeStyle = "#0000001c";
  const [width, height] = space.extent;
  if (space.kind === "hex" && width * height <= MOST_HEXAGONS) {
    drawHexagons(pen, width, height, inks, outlines[4]);
  } else if (space.kind !== "network") {
    if (inks) drawImage(pen, space, inks);
    if (space.kind === "grid" && scale > 9 * ratio) drawCellBorders(pen, width, height);
    pen.strokeStyle = "#aab1bb";
    pen.strokeRect(x0, y0, x1 - x0, y1 - y0);
  }
  space.lines.forEach(([thickness, color, isDashed], n) => {
    const points = arrays[`space.line${n}`];
    pen.beginPath();
    for (let at = 0; at < points.length; at += 2) pen.lineTo(points[at], points[at + 1]);
    pen.lineWidth = Math.max(thickness, ratio / scale);
    pen.strokeStyle = color;
    pen.setLineDash(isDashed ? [6 * pen.lineWidth, 6 * pen.lineWidth] : []);
    pen.stroke();
  });
  pen.setLineDash([]);
  if (space.kind === "network") drawNetwork(pen, ratio / scale, space, arrays, inks, layersOn("edges")[0]);
}

export function multiplied(layers) {
  if (!layers.length) return null;
  const inks = new Uint8ClampedArray(layers[0]);
  for (const layer of layers.slice(1)) {
    for (let at = 0; at < inks.length; at++) inks[at] = (inks[at] * layer[at]) / 255;
  }
  return inks;
}

export const inkAt = (inks, n) => `rgb(${inks[4 * n]} ${inks[4 * n + 1]} ${inks[4 * n + 2]})`;

export function drawImage(pen, { image: [width, height], bounds: [x0, y0, x1, y1] }, inks) {
  const image = new OffscreenCanvas(width, height);
  image.getContext("2d").putImageData(new ImageData(inks, width, height), 0, 0);
  pen.imageSmoothingEnabled = false;
  pen.drawImage(image, x0, y0, x1 - x0, y1 - y0);
}

function drawCellBorders(pen, width, height) {
  pen.beginPath();
  for (let x = 0.5; x < width - 1; x++) pen.moveTo(x, -0.5), pen.lineTo(x, height - 0.5);
  for (let y = 0.5; y < height - 1; y++) pen.moveTo(-0.5, y), pen.lineTo(width - 0.5, y);
  pen.stroke();
}

function drawHexagons(pen, width, height, inks, outline) {
  for (let y = 0; y < height; y++) {
    for (let x = 0; x < width; x++) {
      pen.beginPath();
      for (const [dx, dy] of outline) pen.lineTo(x + (y & 1) / 2 + dx, y * ROW_PITCH + dy);
      pen.closePath();
      if (inks?.length === 4 * width * height) (pen.fillStyle = inkAt(inks, y * width + x)), pen.fill();
      pen.stroke();
    }
  }
}

function drawNetwork(pen, pixel, { node_size, directed }, arrays, inks, edgeInks) {
  const [nodes, edges] = [arrays["space.nodes"], arrays["space.edges"]];
  pen.lineWidth = edgeInks && edges.length <= 4000 ? 2 * pixel : pixel;
  pen.strokeStyle = edges.length > 4000 ? "#5d667326" : "#5d667360";
  for (let at = 0; at < edges.length; at += 2) {
    const [a, b] = [2 * edges[at], 2 * edges[at + 1]];
    if (edgeInks) pen.strokeStyle = inkAt(edgeInks, at / 2);
    pen.beginPath();
    pen.moveTo(nodes[a], nodes[a + 1]);
    pen.lineTo(nodes[b], nodes[b + 1]);
    if (directed) {
      const back = Math.atan2(nodes[a + 1] - nodes[b + 1], nodes[a] - nodes[b]);
      const reach = (turn, by) => [Math.cos(back + turn) * by, Math.sin(back + turn) * by];
      const [dx, dy] = reach(0, 0.7 * node_size);
      for (const [sx, sy] of [reach(0.4, node_size / 2), reach(-0.4, node_size / 2)]) {
        pen.moveTo(nodes[b] + dx, nodes[b + 1] + dy);
        pen.lineTo(nodes[b] + dx + sx, nodes[b + 1] + dy + sy);
      }
    }
    pen.stroke();
  }
  if (nodes.length > 40000) return;
  if (edgeInks) Object.assign(pen, { lineWidth: pixel, strokeStyle: "#5d667360" });
  for (let n = 0; 2 * n < nodes.length; n++) {
    pen.beginPath();
    pen.arc(nodes[2 * n], nodes[2 * n + 1], node_size * (inks ? 0.7 : 0.4), 0, 2 * Math.PI);
    pen.fillStyle = inks && 4 * n < inks.length ? inkAt(inks, n) : "#fff";
    pen.fill();
    pen.stroke();
  }
}
