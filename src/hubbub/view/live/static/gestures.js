// How the mouse, the keys and fingers move the canvas. The wheel and one finger are left to the
// page, which has to scroll wherever the pointer is.

const KEY_PIXELS = 60;
const ARROWS = { ArrowLeft: [1, 0], ArrowRight: [-1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };
const ZOOMS = { "+": 1.6, "=": 1.6, "-": 1 / 1.6, 0: 0 };

// Points and distances are in CSS pixels from the canvas's corner. `pan` says whether it could.
export function followGestures(canvas, { pan, zoom, pick }) {
  const pointOf = ({ clientX, clientY }) => {
    const { left, top } = canvas.getBoundingClientRect();
    return [clientX - left, clientY - top];
  };

  canvas.addEventListener("wheel", (event) => {
    if (!event.ctrlKey && !event.metaKey) return; // a pinch on a touchpad comes with Ctrl too
    event.preventDefault();
    const pixels = event.deltaMode ? 40 * event.deltaY : event.deltaY;
    zoom(1.25 ** -Math.max(-1, Math.min(pixels / 25, 1)), pointOf(event));
  }, { passive: false });

  canvas.onkeydown = (event) => {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    if (event.key in ZOOMS) zoom(ZOOMS[event.key]);
    else if (!(event.key in ARROWS && pan(...ARROWS[event.key].map((way) => way * KEY_PIXELS)))) return;
    event.preventDefault();
  };

  let grip = null;
  let hasDragged = false;
  canvas.onpointerdown = (event) => {
    hasDragged = false;
    if (event.pointerType === "touch" || event.button !== 0) return;
    grip = pointOf(event);
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointermove = (event) => {
    if (!grip) return;
    const [x, y] = pointOf(event);
    hasDragged ||= Math.hypot(x - grip[0], y - grip[1]) > 4;
    if (!hasDragged) return;
    pan(x - grip[0], y - grip[1]);
    grip = [x, y];
  };
  canvas.onpointerup = canvas.onpointercancel = () => (grip = null);
  canvas.onclick = (event) => hasDragged || pick(pointOf(event));

  let pinch = null;
  const followFingers = (event) => {
    const before = pinch;
    pinch = null;
    if (event.targetTouches.length !== 2) return;
    if (event.cancelable) event.preventDefault();
    const [[x0, y0], [x1, y1]] = [...event.targetTouches].map(pointOf);
    pinch = { x: (x0 + x1) / 2, y: (y0 + y1) / 2, gap: Math.hypot(x1 - x0, y1 - y0) || 1 };
    if (!before) return;
    if (pinch.gap !== before.gap) zoom(pinch.gap / before.gap, [before.x, before.y]);
    if (pinch.x !== before.x || pinch.y !== before.y) pan(pinch.x - before.x, pinch.y - before.y);
  };
  for (const name of ["touchstart", "touchmove", "touchend", "touchcancel"]) {
    canvas.addEventListener(name, followFingers, { passive: false });
  }
}
