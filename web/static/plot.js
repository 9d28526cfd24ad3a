// Plots the history that the page carries in #plot-data, with its events marked. The history trails the
// present by a report or two, so the rates that the page has shown since continue it.

import { spellTicks, spellTime } from "./clock.js";

// No line is drawn across a longer silence of the page than this, in seconds.
const longestSilence = 30;

let plotted;
let live = [];
let chart;

const secondsOf = (time) => Date.parse(time) / 1000;

function colourOf(...kinds) {
  const term = kinds.map((kind) => document.querySelector(`.legend .${kind} dt`)).find(Boolean);
  return term ? getComputedStyle(term, "::before").borderTopColor : getComputedStyle(document.getElementById("plot")).color;
}

const faint = (colour, alpha) => colour.replace(/rgb\((.*)\)/, `rgba($1, ${alpha})`);

function spell(kbps) {
  const [size, unit] = [
    [1e9, "Tbps"],
    [1e6, "Gbps"],
    [1e3, "Mbps"],
  ].find(([size]) => kbps >= size) ?? [1, "kbps"];
  return kbps ? `${Number((kbps / size).toPrecision(3))} ${unit}` : "0";
}

// Each step is drawn flat from its start to its end, so that a lone one shows and a gap has sharp edges.
function columns() {
  const rows = [];
  const add = (time, { tx_kbps: sent = null, limit_kbps: limit = null, estimated }) =>
    rows.push([time, estimated ? null : sent, estimated ? sent : null, limit]);
  let reached = plotted.from;
  for (const point of plotted.points) {
    const start = secondsOf(point.time);
    reached = Math.min(start - (start % plotted.step) + plotted.step, plotted.to);
    add(start, point);
    add(reached, point);
  }
  live = live.filter((point) => secondsOf(point.time) > reached);
  for (const point of live) {
    if (secondsOf(point.time) - reached > longestSilence) add(reached, {});
    reached = secondsOf(point.time);
    add(reached, point);
  }
  return [0, 1, 2, 3].map((i) => rows.map((row) => row[i]));
}

function drawMarks(plot) {
  const {
    ctx,
    bbox: { top, height },
  } = plot;
  const x = (time) => plot.valToPos(time, "x", true);
  const grey = getComputedStyle(plot.root).color;
  ctx.save();
  ctx.fillStyle = faint(grey, 0.15);
  for (const point of plotted.points.filter((point) => point.gap)) {
    const start = secondsOf(point.time);
    const left = Math.round(x(start));
    ctx.fillRect(left, top, Math.round(x(Math.min(start + plotted.step, plotted.to))) - left, height);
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

// The pointer's tooltip tells of the events near it, or else of the rates.
function describe(plot) {
  const { left, idx } = plot.cursor;
  const near = plotted.events.filter((event) => Math.abs(plot.valToPos(secondsOf(event.time), "x") - left) < 6);
  const [time, sent, estimate, limit] = plot.data.map((column) => column[idx] ?? null);
  const rate = sent !== null ? spell(sent) : estimate !== null ? `about ${spell(estimate)}` : "not measured";
  const rates = time === null ? "" : `${spellTime(time, plotted.step)}: ${rate}${limit === null ? "" : `, limit ${spell(limit)}`}`;
  plot.over.title =
    near
      .slice(0, 5)
      .map((event) => `${event.policy}: ${event.detail}`)
      .join("\n") || rates;
}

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
      series: [
        {},
        { ...line([]), ...sent },
        { ...line([2, 3]), ...sent },
        { ...line([7, 5]), stroke: () => colourOf("granted", "limit"), width: 1.5 },
      ],
      hooks: { draw: [drawMarks], setCursor: [describe], setSelect: [zoom] },
    },
    [[], [], [], []],
    box,
  );
  new ResizeObserver(() => plot.setSize({ width: box.clientWidth, height: box.clientHeight })).observe(box);
  return plot;
}

function update() {
  const box = document.getElementById("plot");
  if (chart && !box?.contains(chart.root)) {
    chart.destroy();
    chart = undefined;
  }
  if (!box) return;
  const data = JSON.parse(document.getElementById("plot-data").value);
  plotted = { from: secondsOf(data.from), to: secondsOf(data.to), step: data.step, points: data.points ?? [], events: data.events ?? [] };
  if (data.live) live.push(data.live);
  chart ??= create(box);
  chart.setData(columns());
}

update();
document.addEventListener("refreshed", update);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => chart?.redraw());
