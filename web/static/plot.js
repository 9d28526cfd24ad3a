// Plots the history that the page carries in #plot-data, with its events marked. The history trails the
// present by a report or two, so the rates that the page has shown since continue it.

import { spellTicks, spellTime } from "./clock.js";

// No line is drawn across a longer silence of the page than this, in seconds.
const longestSilence = 30;

// The history that the page now carries, with its times in seconds.
let plotted;
// The present rates from each refresh, kept until the history reaches them.
let live = [];
// The steps on the plot: the history's, and then the live ones.
let drawn = [];
// The uPlot instance, while the page has a plot.
let chart;

const secondsOf = (time) => Date.parse(time) / 1000;

// colourOf returns the colour of the first of these kinds that the legend has, so that the style sheet sets all colours.
function colourOf(...kinds) {
  const term = kinds.map((kind) => document.querySelector(`.legend .${kind} dt`)).find(Boolean);
  return term ? getComputedStyle(term, "::before").borderTopColor : getComputedStyle(document.getElementById("plot")).color;
}

const faint = (colour, alpha) => colour.replace(/rgb\((.*)\)/, `rgba($1, ${alpha})`);

const rateUnits = [
  [1e9, "Tbps"],
  [1e6, "Gbps"],
  [1e3, "Mbps"],
];

function spell(kbps) {
  const [size, unit] = rateUnits.find(([size]) => kbps >= size) ?? [1, "kbps"];
  return kbps ? `${Number((kbps / size).toPrecision(3))} ${unit}` : "0";
}

const endOfStep = (start) => Math.min(start - (start % plotted.step) + plotted.step, plotted.to);

// steps returns the history's points and then the live ones, each with the time that it covers.
function steps() {
  const byTime = new Map();
  for (const point of plotted.points) byTime.set(point.time, { ...point });
  for (const point of plotted.backdrop) byTime.set(point.time, { ...byTime.get(point.time), backdrop: point.tx_kbps });
  const past = [...byTime].map(([time, point]) => ({ ...point, from: secondsOf(time), to: endOfStep(secondsOf(time)) }));
  past.sort((a, b) => a.from - b.from);

  let reached = past.at(-1)?.to ?? plotted.from;
  live = live.filter((point) => secondsOf(point.time) > reached);
  const present = live.map((point) => {
    const to = secondsOf(point.time);
    const from = to - reached > longestSilence ? to : reached;
    reached = to;
    return { ...point, from, to };
  });
  return [...past, ...present];
}

// lines are the plot's series, with each one's value in a step. A gap's figures leave a host out, so they are never drawn solid.
const lines = {
  sent: (step) => (step.estimated || step.gap ? null : step.tx_kbps),
  unsure: (step) => (step.estimated || step.gap ? step.tx_kbps : null),
  bandTop: (step) => (step.outside_kbps ? step.tx_kbps : null),
  bandBottom: (step) => (step.outside_kbps ? step.tx_kbps - step.outside_kbps : null),
  limit: (step) => (step.gap ? null : step.limit_kbps),
  partialLimit: (step) => (step.gap ? step.limit_kbps : null),
  backdrop: (step) => step.backdrop,
};

// Column 0 of uPlot's data holds the times.
const columnOf = (name) => 1 + Object.keys(lines).indexOf(name);

// Each step is drawn flat from its start to its end, so that a lone one shows and a gap has sharp edges.
function columns() {
  const corners = [];
  for (const step of drawn) {
    const reached = corners.at(-1)?.time;
    // An empty corner breaks the lines across a time that no step covers.
    if (reached < step.from) corners.push({ time: reached, step: {} });
    corners.push({ time: step.from, step }, { time: step.to, step });
  }
  const values = Object.values(lines).map((value) => corners.map(({ step }) => value(step) ?? null));
  return [corners.map(({ time }) => time), ...values];
}

// drawMarks shades the gaps, and marks each event with a line under a triangle.
function drawMarks(plot) {
  const {
    ctx,
    bbox: { top, height },
  } = plot;
  const x = (time) => plot.valToPos(time, "x", true);
  const grey = getComputedStyle(plot.root).color;
  ctx.save();
  ctx.fillStyle = faint(grey, 0.15);
  for (const step of drawn.filter((step) => step.gap)) {
    const left = Math.round(x(step.from));
    ctx.fillRect(left, top, Math.round(x(step.to)) - left, height);
  }

  ctx.setLineDash([]);
  for (const event of plotted.events.toReversed()) {
    const at = x(secondsOf(event.time));
    const size = 4 * devicePixelRatio;
    const colour = event.code === "degraded" ? getComputedStyle(document.getElementById("plot-data")).color : grey;
    ctx.fillStyle = faint(colour, 0.45);
    ctx.fillRect(at - devicePixelRatio / 2, top, devicePixelRatio, height);
    ctx.fillStyle = colour;
    ctx.fill(new Path2D(`M${at - size},${top - size} h${2 * size} l${-size},${1.6 * size} z`));
  }
  ctx.restore();
}

function describeRates(step) {
  if (step.backdrop !== undefined) return `its tenants sent ${spell(step.backdrop)} in all`;
  const parts = [step.tx_kbps === null ? "not measured" : `${step.estimated ? "about " : ""}${spell(step.tx_kbps)}`];
  if (step.outside_kbps) parts.push(`of which ${spell(step.outside_kbps)} outside the limit`);
  if (step.limit_kbps) parts.push(`limit ${spell(step.limit_kbps)}`);
  if (step.gap) parts.push("without a host that was not heard from");
  return parts.join(", ");
}

// The pointer's tooltip tells of the events near it, or else of the rates.
function describe(plot) {
  const { left } = plot.cursor;
  const near = plotted.events.filter((event) => Math.abs(plot.valToPos(secondsOf(event.time), "x") - left) < 6);
  const time = plot.posToVal(left, "x");
  const step = drawn.find(({ from, to }) => from <= time && time <= to);
  const rates = step ? `${spellTime(step.from, plotted.step)}: ${describeRates(step)}` : "";
  const events = near.slice(0, 5).map((event) => `${event.policy}: ${event.detail}`);
  plot.over.title = events.join("\n") || rates;
}

// zoom loads the page for the time that was dragged over. A drag of a few pixels is taken for a click.
function zoom(plot) {
  const { left, width } = plot.select;
  if (width < 8) return;
  const timeAt = (position) => new Date(Math.round(plot.posToVal(position, "x")) * 1000).toISOString().replace(".000", "");
  location.search = new URLSearchParams({ from: timeAt(left), to: timeAt(left + width) });
}

function create(box) {
  const style = getComputedStyle(box);
  const axis = { stroke: () => style.color, font: `11px ${style.fontFamily}`, ticks: { show: false } };
  const line = (dash) => ({ dash: dash.map((length) => length * devicePixelRatio), points: { show: false } });
  const sent = { stroke: () => colourOf("sent", "loose"), fill: () => faint(colourOf("sent", "loose"), 0.1), width: 2 };
  const limitColour = () => colourOf("granted", "limit");
  const bandEdge = { ...line([]), stroke: () => faint(style.outlineColor, 0.3), width: 1 };
  const looks = {
    sent: { ...line([]), ...sent },
    unsure: { ...line([2, 3]), ...sent },
    bandTop: bandEdge,
    bandBottom: bandEdge,
    limit: { ...line([7, 5]), stroke: limitColour, width: 1.5 },
    partialLimit: { ...line([7, 5]), stroke: () => faint(limitColour(), 0.35), width: 1.5 },
    backdrop: { ...line([]), stroke: () => style.color, fill: () => faint(style.color, 0.05), width: 1.5 },
  };
  const plot = new uPlot(
    {
      width: box.clientWidth,
      height: box.clientHeight,
      padding: [10, 26, 0, 0],
      legend: { show: false },
      cursor: { y: false, points: { show: false }, drag: { setScale: false } },
      tzDate: (time) => uPlot.tzDate(new Date(time * 1000), "Etc/UTC"),
      scales: {
        x: { range: () => [plotted.from, plotted.to] },
        y: { range: (_plot, _min, max) => [0, (max || 1000) * 1.2] },
      },
      axes: [
        {
          ...axis,
          size: 40,
          space: 90,
          grid: { show: false },
          values: (_plot, times, _axis, _space, tick) => spellTicks(times, tick),
        },
        {
          ...axis,
          size: 74,
          space: 36,
          grid: { stroke: () => style.borderTopColor, width: 1 },
          values: (_plot, rates) => rates.map(spell),
        },
      ],
      series: [{}, ...Object.keys(lines).map((name) => looks[name])],
      bands: [{ series: [columnOf("bandTop"), columnOf("bandBottom")], fill: () => faint(style.outlineColor, 0.3) }],
      hooks: { draw: [drawMarks], setCursor: [describe], setSelect: [zoom] },
    },
    columns(),
    box,
  );
  new ResizeObserver(() => plot.setSize({ width: box.clientWidth, height: box.clientHeight })).observe(box);
  return plot;
}

// update draws the page's present data. A refresh may have added, replaced or removed the plot's element.
function update() {
  const box = document.getElementById("plot");
  if (chart && !box?.contains(chart.root)) {
    chart.destroy();
    chart = undefined;
  }
  if (!box) return;

  const data = JSON.parse(document.getElementById("plot-data").value);
  plotted = {
    from: secondsOf(data.from),
    to: secondsOf(data.to),
    step: data.step,
    points: data.points ?? [],
    backdrop: data.backdrop ?? [],
    events: data.events ?? [],
  };
  if (data.live) live.push(data.live);
  drawn = steps();
  chart ??= create(box);
  chart.setData(columns());
}

update();
document.addEventListener("refreshed", update);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => chart?.redraw());
