// Draws the agents: as outlines while they are few, and straight into the pixels when many.

const MOST_OUTLINED = 4000;
const [CIRCLE, SQUARE] = [0, 1];

// A column that is the same for everyone comes as one row.
export function columns(arrays) {
  const [ids, xy, bytes, shapes, sizes, headings] =
    ["ids", "xy", "colors", "shapes", "sizes", "headings"].map((name) => arrays[`agents.${name}`]);
  const colors = new Uint32Array(bytes.buffer, bytes.byteOffset, ids.length);
  const count = ids.length;
  const [shapeStep, sizeStep, headingStep] = [+(shapes.length > 1), 2 * (sizes.length > 2), +(headings.length > 1)];
  return { count, ids, xy, colors, shapes, sizes, headings, shapeStep, sizeStep, headingStep };
}

// `scenery` is a canvas, and `sceneryPixels()` gives its ImageData.
export function drawCrowd(pen, view, crowd, outlines, scenery, sceneryPixels) {
  const few = inSight(pen.canvas, view, crowd);
  pen.resetTransform();
  if (few) {
    pen.drawImage(scenery, 0, 0);
    drawOutlines(pen, view, crowd, outlines, few);
  } else {
    pen.putImageData(plotted(sceneryPixels(), view, crowd), 0, 0);
  }
}

// The rows of those in sight, or null if they are too many to outline.
function inSight({ width, height }, { scale, left, top }, { count, xy, sizes, sizeStep }) {
  const rows = [];
  for (let n = 0; n < count; n++) {
    const x = left + xy[2 * n] * scale;
    const y = top - xy[2 * n + 1] * scale;
    const reach = (sizes[n * sizeStep] + sizes[n * sizeStep + 1]) * scale;
    if (x < -reach || y < -reach || x > width + reach || y > height + reach) continue;
    if (rows.push(n) > MOST_OUTLINED) return null;
  }
  return rows;
}

function drawOutlines(pen, { scale, left, top, ratio }, crowd, outlines, rows) {
  const { xy, colors, shapes, sizes, headings, shapeStep, sizeStep, headingStep } = crowd;
  const hasRims = crowd.hasRims && rows.length <= MOST_OUTLINED / 4;
  let color = null;
  Object.assign(pen, { strokeStyle: "#000a", lineWidth: ratio });
  for (const n of rows) {
    if (color !== colors[n]) {
      color = colors[n];
      pen.fillStyle = `rgb(${color & 255} ${(color >> 8) & 255} ${(color >> 16) & 255})`;
    }
    const [x, y] = [left + xy[2 * n] * scale, top - xy[2 * n + 1] * scale];
    const length = Math.max(sizes[n * sizeStep] * scale, 4 * ratio);
    const width = Math.max(sizes[n * sizeStep + 1] * scale, 4 * ratio);
    const [shape, heading] = [shapes[n * shapeStep], headings[n * headingStep]];
    if (shape === SQUARE && !heading) {
      pen.fillRect(x - length / 2, y - width / 2, length, width);
      continue;
    }
    pen.beginPath();
    if (shape === CIRCLE) {
      pen.ellipse(x, y, length / 2, width / 2, -heading, 0, 2 * Math.PI);
    } else {
      const [cos, sin] = [Math.cos(heading), Math.sin(heading)];
      for (const [a, b] of outlines[shape]) {
        pen.lineTo(x + a * length * cos - b * width * sin, y - a * length * sin - b * width * cos);
      }
    }
    pen.fill();
    if (hasRims && sizes[n * sizeStep] * scale > 3 * ratio) pen.closePath(), pen.stroke();
  }
}

let image = null;

function plotted(scenery, { scale, left, top }, { count, xy, colors, sizes, sizeStep }) {
  const { width, height } = scenery;
  if (image?.width !== width || image.height !== height) image = new ImageData(width, height);
  image.data.set(scenery.data);
  const pixels = new Uint32Array(image.data.buffer);
  for (let n = 0; n < count; n++) {
    const half = Math.max(0.5, Math.min(sizes[n * sizeStep] * scale, 40) / 2);
    const x = left + xy[2 * n] * scale + 0.5;
    const y = top - xy[2 * n + 1] * scale + 0.5;
    if (!(x + half > 0 && y + half > 0 && x - half < width && y - half < height)) continue;
    const x0 = Math.max(0, x - half) | 0;
    const x1 = Math.min(width, x + half) | 0;
    const end = (Math.min(height, y + half) | 0) * width;
    const color = colors[n];
    for (let row = (Math.max(0, y - half) | 0) * width; row < end; row += width) {
      for (let at = row + x0; at < row + x1; at++) pixels[at] = color;
    }
  }
  return image;
}
