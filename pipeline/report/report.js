"use strict";

const SECOND = 1000, MINUTE = 60 * SECOND, HOUR = 60 * MINUTE, DAY = 24 * HOUR;
const TICK_STEPS = [
  SECOND, 5 * SECOND, 15 * SECOND, MINUTE, 5 * MINUTE, 15 * MINUTE, HOUR, 3 * HOUR, 6 * HOUR, 12 * HOUR,
  DAY, 2 * DAY, 7 * DAY, 14 * DAY, 28 * DAY, 56 * DAY, 91 * DAY, 182 * DAY, 364 * DAY,
];
const GRID = { color: "#eef1f5", drawTicks: false };
const number = new Intl.NumberFormat("en", { maximumFractionDigits: 2 });
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

Object.assign(Chart.defaults, { animation: false, maintainAspectRatio: false, color: "#5d6879" });
Object.assign(Chart.defaults.font, { family: getComputedStyle(document.body).fontFamily, size: 11 });
Chart.defaults.plugins.legend.display = false;
Chart.defaults.scale.ticks.padding = 6;

function timeLabel(time, step) {
  const date = new Date(time);
  if (step >= 91 * DAY) return date.toISOString().slice(0, 7);
  if (time % DAY === 0 && step >= HOUR) {
    return date.toLocaleDateString("en-GB", { day: "numeric", month: "short", timeZone: "UTC" });
  }
  return date.toISOString().slice(11, step < MINUTE ? 19 : 16);
}

// Chart.js's own time axis needs a date library, and would show the reader's zone.
function timeAxis([start, last]) {
  const end = Math.max(last, start + SECOND);
  let step;
  return {
    type: "linear", min: start, max: end, grid: { display: false },
    afterBuildTicks(axis) {
      const least = (end - start) / Math.max(2, axis.chart.width / 75);
      step = TICK_STEPS.find((each) => each >= least) ?? Math.ceil(least / DAY) * DAY;
      axis.ticks = [];
      for (let value = Math.ceil(start / step) * step; value <= end; value += step) axis.ticks.push({ value });
    },
    ticks: { maxRotation: 0, callback: (time) => timeLabel(time, step) },
  };
}

function timelineSeries({ label, colour, values, times, style = "area" }, index) {
  const data = values.map((y, at) => ({ x: times[at], y }));
  data.push({ x: Math.max(times.at(-1), times[0] + SECOND), y: values.at(-1) });
  const common = { label, data, borderColor: colour, backgroundColor: colour, pointRadius: 0, stepped: true };
  if (style === "area") return { ...common, stack: "areas", borderWidth: 0, fill: index ? "-1" : "origin", order: 1 };
  return { ...common, stack: label, borderWidth: 1.25, borderDash: style === "dashes" ? [4, 3] : [], order: 0 };
}

// Series may differ in their intervals, so each is asked for the one under the pointer.
Chart.Interaction.modes.interval = (chart, event) => {
  const time = chart.scales.x.getValueForPixel(Chart.helpers.getRelativePosition(event, chart).x);
  return chart.data.datasets.flatMap(({ data }, datasetIndex) => {
    const index = data.findIndex((point) => point.x > time) - 1;
    return index < 0 ? [] : [{ element: chart.getDatasetMeta(datasetIndex).data[index], datasetIndex, index }];
  });
};

function leaveHeadroom(axis) {
  axis.max *= 1.08;
}

function dropTopTick(axis) {
  axis.ticks = axis.ticks.filter((tick) => tick.value < axis.max * 0.98);
}

function timeline({ series, span, unit }) {
  const title = ([item]) => `${new Date(item.parsed.x).toISOString().slice(0, 19).replace("T", " ")} UTC`;
  const label = (item) => `${item.dataset.label}: ${number.format(item.parsed.y)} ${unit}`;
  return {
    type: "line",
    data: { datasets: series.map(timelineSeries) },
    options: {
      parsing: false,
      interaction: { mode: "interval" },
      plugins: { tooltip: { callbacks: { title, label } } },
      scales: {
        x: timeAxis(span),
        y: {
          stacked: true, beginAtZero: true, bounds: "data", afterDataLimits: leaveHeadroom,
          afterBuildTicks: dropTopTick, grid: GRID, border: { display: false },
          title: { display: unit === "GiB", text: unit },
          ticks: { maxTicksLimit: 6, callback: (value) => compact.format(value) },
        },
      },
    },
  };
}

function bars({ series, categories = [], unit }) {
  const isShare = unit === "%";
  const datasets = series.map(({ label, colour, values }) => (
    { label, data: values, backgroundColor: colour, maxBarThickness: 18 }
  ));
  const label = (item) => `${item.dataset.label}: ${number.format(item.parsed.x)}${isShare ? "" : " "}${unit}`;
  const shortened = (_, index) => categories[index].replace(/^.+(.{27})$/su, "…$1");
  return {
    type: "bar",
    data: { labels: categories, datasets },
    options: {
      indexAxis: "y",
      interaction: { mode: "index", axis: "y", intersect: false },
      plugins: { tooltip: { filter: (item) => item.parsed.x > 0, callbacks: { label } } },
      scales: {
        x: {
          stacked: true, max: isShare ? 100 : undefined, grid: GRID, border: { display: false },
          ticks: { maxTicksLimit: 8, callback: (value) => compact.format(value) + (isShare ? "%" : "") },
        },
        y: { stacked: true, grid: { display: false }, ticks: { autoSkip: false, callback: shortened } },
      },
    },
  };
}

function draw(canvas) {
  if (Chart.getChart(canvas) || canvas.closest("[hidden]")) return;
  const chart = JSON.parse(canvas.dataset.chart);
  new Chart(canvas, chart.kind === "bars" ? bars(chart) : timeline(chart));
}

// One chart a task, from the top, so that the page can be read and scrolled at once.
async function drawAll() {
  for (const canvas of document.querySelectorAll("canvas")) {
    draw(canvas);
    await new Promise((resume) => setTimeout(resume));
  }
  document.body.dataset.drawn = Math.round(performance.now());
}

for (const section of document.querySelectorAll(".usage")) {
  const buttons = section.querySelectorAll("nav button"), panels = section.querySelectorAll(".panel");
  buttons.forEach((pressed) => pressed.addEventListener("click", () => {
    buttons.forEach((button, index) => {
      button.setAttribute("aria-pressed", button === pressed);
      panels[index].hidden = button !== pressed;
    });
    drawAll();
  }));
}

// A legend belongs to its own chart, or to the grid of small charts that follows it.
for (const button of document.querySelectorAll(".legend button")) {
  button.addEventListener("click", () => {
    const isShown = button.getAttribute("aria-pressed") === "false";
    button.setAttribute("aria-pressed", isShown);
    const charts = button.closest("figure") ?? button.closest(".legend").nextElementSibling;
    for (const canvas of charts.querySelectorAll("canvas")) {
      draw(canvas);
      const chart = Chart.getChart(canvas);
      for (const series of chart.data.datasets) if (series.label === button.textContent) series.hidden = !isShown;
      chart.update();
    }
  });
}

drawAll();
