// Draws a figure's description as SVG.

const GAP = 16;
const LETTER = 6.7; // about the width of one letter of a label
const OUTLINES = {
  circle: "M-4 0a4 4 0 1 0 8 0a4 4 0 1 0-8 0",
  square: "M-3.6-3.6h7.2v7.2h-7.2z",
  triangle: "M0-4.8L4.8 3.8h-9.6z",
  diamond: "M0-5L5 0 0 5-5 0z",
  wedge: "M0 4.8L4.8-3.8h-9.6z",
};

const colourOf = (index) => DATA.colours[index % DATA.colours.length];

function marker(index, x, y, size = 1, ...children) {
  const d = OUTLINES[DATA.shapes[index % DATA.shapes.length]];
  const transform = `translate(${x} ${y}) scale(${size})`;
  const paint = { fill: colourOf(index), "fill-opacity": 0.88, stroke: "#fff", "stroke-width": 0.6 };
  return svg("path", { d, transform, ...paint }, ...children);
}

const swatch = (index) => svg("svg", { width: 14, height: 14 }, marker(index, 7, 7, 1.15));

// A scale maps a value to a share of its axis, and knows its ticks.
function scaleFor(axis, values, count) {
  if (axis.names) {
    return { share: (v) => (v + 0.5) / axis.names.length, ticks: axis.names.map((name, at) => [at, name]) };
  }
  const warp = axis.log ? Math.log10 : (value) => value;
  const known = values.filter((value) => value != null).map(warp).filter(Number.isFinite);
  let [low, high] = known.length ? [Math.min(...known), Math.max(...known)] : [0, 1];
  const pad = high - low > 1e-9 ? (high - low) * 0.06 : Math.abs(high) * 0.05 || 0.05;
  [low, high] = axis.span?.map(warp) ?? [low - pad, high + pad];
  const rough = (high - low) / count;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = axis.log ? Math.ceil(rough) : power * [1, 2, 5, 10].find((times) => times * power >= rough * 0.85);
  const ticks = [];
  for (let at = Math.ceil(low / step); at * step <= high + step * 1e-9; at++) {
    const value = Number((axis.log ? 10 ** (at * step) : at * step).toPrecision(12));
    ticks.push([value, String(value)]);
  }
  return { share: (value) => (warp(value) - low) / (high - low), ticks };
}

function frameFor(panel, width, withNames) {
  const rows = panel.y.names;
  const reach = panel.series.flatMap((series) => [...(series.low ?? []), ...(series.high ?? [])]);
  const along = (key, extra) => [...panel.series.flatMap((series) => series[key]), ...extra];
  const y = scaleFor(panel.y, along("y", rows ? [] : reach), 5);
  const letters = withNames ? Math.min(Math.max(...y.ticks.map(([, text]) => text.length)), (width * 0.55) / LETTER) : 0;
  const left = letters * LETTER + 10 + (panel.y.label ? 18 : 0);
  const x = scaleFor(panel.x, along("x", rows ? reach : []), Math.max((width - left) / 70, 4));
  const top = panel.title ? 26 : 6;
  const bottom = top + (rows ? rows.length * 22 : Math.min(Math.max(width * 0.6, 170), 250));
  const right = width - 12;
  return {
    x, y, left, right, top, bottom, letters,
    height: bottom + (panel.x.label ? 42 : 24),
    across: (value) => left + x.share(value) * (right - left),
    down: (value) => top + (rows ? y.share(value) : 1 - y.share(value)) * (bottom - top),
  };
}

function axesOf(panel, frame) {
  const { left, right, top, bottom, across, down, letters } = frame;
  const text = (x, y, anchor, words, more) => svg("text", { x, y, "text-anchor": anchor, ...more }, words);
  const rule = (x1, y1, x2, y2) => svg("line", { class: "rule", x1, y1, x2, y2 });
  const clipped = (words) => (words.length > letters ? `${words.slice(0, letters - 1)}…` : words);
  const widest = Math.max(...frame.x.ticks.map(([, words]) => words.length), 1);
  const every = Math.ceil((frame.x.ticks.length * (widest + 4) * LETTER * 0.5) / (right - left));
  const last = frame.x.ticks.length - 1;
  return [
    ...frame.y.ticks.flatMap(([value, words]) => [
      rule(left, down(value), right, down(value)),
      letters ? text(left - 7, down(value) + 4, "end", clipped(words)) : null,
    ]),
    ...frame.x.ticks.flatMap(([value, words], at) => [
      panel.x.names ? null : rule(across(value), top, across(value), bottom),
      (last - at) % every ? null : text(across(value), bottom + 16, "middle", words),
    ]),
    svg("line", { x1: left, x2: right, y1: bottom, y2: bottom, stroke: "#aab2bd" }),
    text(panel.y.names ? left : 0, 15, "start", panel.title, { class: "title" }),
    text((left + right) / 2, bottom + 35, "middle", panel.x.label),
    text(-(top + bottom) / 2, 11, "middle", panel.y.label, { transform: "rotate(-90)" }),
  ];
}

function marksOf(series, index, panel, { across, down }) {
  const places = series.x.map((x, at) => [at, across(x ?? NaN), down(series.y[at] ?? NaN)]);
  const points = places.filter(([, x, y]) => Number.isFinite(x + y));
  const marks = [];
  if (series.mark !== "dots") {
    const stroke = { guide: "#8a94a1", line: "#3c4654" }[series.mark] ?? colourOf(index);
    const pen = series.mark === "guide" ? { "stroke-dasharray": "4 4" } : { "stroke-width": 1.6 };
    marks.push(svg("polyline", { points: points.map(([, x, y]) => `${x},${y}`).join(" "), fill: "none", stroke, ...pen }));
  }
  if (series.mark === "line" || series.mark === "guide") return marks;
  for (const [at, x, y] of points) {
    if (series.low?.[at] != null) {
      const [low, high] = [series.low[at], series.high[at]];
      const d = panel.y.names ? `M${across(low)} ${y}H${across(high)}` : `M${x} ${down(low)}V${down(high)}`;
      marks.push(svg("path", { d, stroke: colourOf(index), "stroke-width": 1.5 }));
    }
    const values = ["x", "y"].map((key) => panel[key].names?.[series[key][at]] ?? decimal(series[key][at]));
    const tip = [series.name, series.labels?.[at], ...values].filter(Boolean).join(", ");
    marks.push(marker(index, x, y, series.size, svg("title", {}, tip)));
  }
  return marks;
}

function drawPanel(panel, legend, width, withNames = true) {
  const frame = frameFor(panel, width, withNames);
  const marks = panel.series.flatMap((one) => marksOf(one, Math.max(legend.indexOf(one.name), 0), panel, frame));
  const label = [panel.title, panel.y.label, panel.x.label].filter(Boolean).join(", ");
  const node = svg("svg", { width, height: frame.height, role: "img", "aria-label": label }, axesOf(panel, frame), marks);
  return { node, frame };
}

function drawFigure(node, { panels, legend }, width) {
  const fitting = Math.max(Math.floor(width / 265), 1);
  const columns = Math.ceil(panels.length / Math.ceil(panels.length / fitting));
  // Panels in one row share the names on their vertical axis.
  const names = panels[0].y.names && columns > 1 ? frameFor(panels[0], width / 2, true).left : 0;
  const each = Math.min(Math.floor((width - names - GAP * (columns - 1)) / columns), 820);
  const drawn = panels.map((panel, at) => {
    const first = at % columns === 0;
    return drawPanel(panel, legend, each + (first ? names : 0), first || !names).node;
  });
  const key = legend.map((name, index) => html("span", {}, swatch(index), name));
  node.replaceChildren(html("div", { class: "legend" }, key), html("div", { class: "panels" }, drawn));
}

// A critical-difference diagram. The better half of the methods is named on the left, and the rest on the right.
function drawRankDiagram(node, { methods, ranks, worst, cliques, title }, width) {
  const labels = methods.map((name, at) => `${name} (${ranks[at].toFixed(2)})`);
  const side = Math.min(Math.max(...labels.map((label) => label.length)) * LETTER + 8, 340);
  const whole = Math.max(Math.min(width, 2 * side + 520), 2 * side + 160);
  const across = (rank) => side + ((rank - 1) / (worst - 1)) * (whole - 2 * side);
  const [axis, half] = [24, Math.ceil(ranks.length / 2)];
  const top = axis + 9 * cliques.length + 4;
  const line = (d, stroke = "#3c4654", more = {}) => svg("path", { d, stroke, fill: "none", ...more });
  const text = (x, y, anchor, words) => svg("text", { x, y, "text-anchor": anchor }, words);
  const ticks = Array.from({ length: worst }, (_, at) => at + 1).filter((rank) => (rank - 1) % Math.ceil(worst / 15) === 0);
  const marks = [
    line(`M${across(1)} ${axis}H${across(worst)}`),
    ...ticks.flatMap((rank) => [line(`M${across(rank)} ${axis}v-5`), text(across(rank), axis - 10, "middle", String(rank))]),
    ...ranks.flatMap((rank, at) => {
      const [end, row, shift] = at < half ? [1, at + 1, -6] : [worst, ranks.length - at, 6];
      const y = top + 22 * row;
      return [line(`M${across(rank)} ${axis}V${y}H${across(end)}`), text(across(end) + shift, y + 4, shift < 0 ? "end" : "start", labels[at])];
    }),
    ...cliques.map(([first, last], at) =>
      line(`M${across(ranks[first]) - 3} ${axis + 9 * (at + 1)}H${across(ranks[last]) + 3}`, colourOf(0), { "stroke-width": 4 }),
    ),
  ];
  const picture = svg("svg", { width: whole, height: top + 22 * half + 12, role: "img", "aria-label": title }, marks);
  node.replaceChildren(html("div", { style: "overflow-x: auto" }, picture));
}
