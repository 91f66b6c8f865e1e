// A chart for each metric.

import { element, find, numeral, patch, throttled } from "./dom.js";
import { valueOf } from "./wishes.js";

const COLORS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00"];
const DATE_FORMATS = { minutes: "%H:%M", hours: "%H:%M", days: "%d %b", months: "%b %Y" };

export class Charts {
  #charts = new Map();
  #store;
  #isNew = true;

  show(store) {
    this.#store = store;
    const metrics = store.panels.metrics ?? [];
    find("#metrics").hidden = !metrics.length;
    for (const [name, chart] of this.#charts) {
      chart.holder.hidden = !metrics.some((metric) => metric.name === name);
    }
    for (const { name, step, ...cell } of metrics) {
      if (!this.#charts.has(name)) this.#charts.set(name, this.#add(name));
      const when = step !== store.panels.step && `at step ${numeral(step)}: `;
      patch(this.#charts.get(name).value, element("i", {}, when), valueOf(cell, "b"));
    }
    if (this.#isNew) this.#plot();
    else this.#plotSoon();
    this.#isNew = false;
  }

  // A new run's points are drawn at once, so that the old ones are never seen beside its step.
  forget() {
    this.#isNew = true;
  }

  #add(name) {
    const value = element("span", { class: "value" });
    const holder = element("div", { class: "chart", "data-metric": name }, element("p", {}, element("span", {}, name), value));
    find("#metrics .charts").append(holder);
    return { holder, value, color: COLORS[this.#charts.size % COLORS.length] };
  }

  #plotSoon = throttled(() => this.#plot(), 400);

  #plot() {
    const { panels, arrays } = this.#store;
    (panels.metrics ?? []).forEach(({ name, is_charted, step_ms }, number) => {
      const chart = this.#charts.get(name);
      const [x, y] = [arrays[`metrics.x${number}`], arrays[`metrics.y${number}`]];
      if (chart.source) chart.holder.lastChild.hidden = !is_charted;
      if (!is_charted || (chart.x === x && chart.y === y)) return;
      if (chart.source && (chart.step_ms !== step_ms || (step_ms && chart.x[0] !== x[0]))) {
        // a new run has another calendar
        chart.holder.lastChild.remove();
        chart.source = null;
      }
      Object.assign(chart, { x, y, step_ms });
      chart.source ??= plot(chart, panels.metrics.length);
      chart.source.data = { x, y, lone: y.map(ifLone) };
    });
  }
}

// A value between two gaps is part of no line, and would not show without a dot.
const ifLone = (value, at, all) => (isNaN(all[at - 1]) && isNaN(all[at + 1]) ? value : NaN);

// With `step_ms`, the length of a step, x is a date in milliseconds.
function plot({ holder, color, x, step_ms }, count) {
  const source = new Bokeh.ColumnDataSource({ data: { x: [], y: [], lone: [] } });
  const figure = Bokeh.Plotting.figure({
    height: count > 2 ? 135 : 200,
    sizing_mode: "stretch_width",
    tools: [],
    toolbar_location: null,
    outline_line_color: null,
    min_border_left: 44,
    min_border_right: 12,
    x_axis_label: step_ms ? "date" : "step",
    x_axis_type: step_ms ? "datetime" : "linear",
    x_range: new Bokeh.DataRange1d({ start: step_ms ? x[0] : 0, range_padding: 0, min_interval: 5 * (step_ms ?? 1) }),
  });
  figure.line({ field: "x" }, { field: "y" }, { source, line_color: color, line_width: 2 });
  figure.scatter({ field: "x" }, { field: "lone" }, { source, color, size: 5 });
  const faint = { minor_tick_line_color: null, axis_line_color: "#9aa2ad", major_tick_line_color: "#9aa2ad" };
  for (const axis of [...figure.xaxes, ...figure.yaxes]) {
    axis.setv({ ...faint, axis_label_text_font_style: "normal", axis_label_standoff: 0 });
    axis.setv({ axis_label_text_font_size: "11px", axis_label_text_font: "sans-serif", major_label_text_font: "sans-serif" });
    axis.ticker.desired_num_ticks = 4;
  }
  if (step_ms) figure.xaxes[0].formatter.setv(DATE_FORMATS);
  else figure.xaxes[0].ticker.min_interval = 1;
  figure.xgrids[0].visible = false;
  const frame = element("div", { inert: "" }); // Bokeh would make it a stop for the Tab key
  holder.append(element("div", { role: "img", "aria-label": `Chart of ${holder.dataset.metric}` }, frame));
  Bokeh.Plotting.show(figure, frame);
  return source;
}
