// Draws a figure's description as SVG.

const GAP = 16; // between panels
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

function drawPanel(panel, legend, width, options = {}) {
  const frame = frameFor(panel, width, options);
  const marks = panel.series.flatMap((one) => marksOf(one, Math.max(legend.indexOf(one.name), 0), panel, frame));
  const label = [panel.title, panel.y.label, panel.x.label].filter(Boolean).join(", ");
  const node = svg("svg", { width, height: frame.height, role: "img", "aria-label": label }, axesOf(panel, frame), marks);
  return { node, frame };
}

function drawFigure(node, { panels, legend }, width) {
  const fitting = Math.max(Math.floor(width / 265), 1);
  const columns = Math.ceil(panels.length / Math.ceil(panels.length / fitting));
  // Panels in one row share the names on their vertical axis.
  const shares = panels[0].y.names && columns > 1 && panels.every((panel) => `${panel.y.names}` === `${panels[0].y.names}`);
  const nameRoom = shares ? width * 0.28 : null;
  const names = shares ? Math.ceil(frameFor(panels[0], width, { nameRoom }).left) : 0;
  const each = Math.min(Math.floor((width - names - GAP * (columns - 1)) / columns), 820);
  const drawn = panels.map((panel, at) => {
    const first = at % columns === 0;
    return drawPanel(panel, legend, each + (first ? names : 0), { nameRoom, hidesNames: shares && !first }).node;
  });
  const key = legend.map((name, index) => html("span", {}, swatch(index), name));
  node.replaceChildren(html("div", { class: "legend" }, key), html("div", { class: "panels" }, drawn));
}

// A critical-difference diagram. The better half of the methods is named on the left, and the rest on the right.
function drawRankDiagram(node, { methods, ranks, worst, cliques, title }, width) {
  const labels = methods.map((name, at) => `${name} (${ranks[at].toFixed(2)})`);
  const lines = labels.map((label) => wrapped(label, width * 0.33 - 8));
  const side = widest(lines.flat()) + 8;
  const whole = Math.min(width, 2 * side + 520);
  const pitch = Math.max(...lines.map((each) => each.length)) * LINE + 9;
  const across = (rank) => side + ((rank - 1) / (worst - 1)) * (whole - 2 * side);
  const [axis, half] = [24, Math.ceil(ranks.length / 2)];
  const top = axis + 9 * cliques.length + 4;
  const line = (d, stroke = "#3c4654", more = {}) => svg("path", { d, stroke, fill: "none", ...more });
  const every = Math.ceil((worst * 26) / (whole - 2 * side));
  const ticks = Array.from({ length: worst }, (_, at) => at + 1).filter((rank) => (rank - 1) % every === 0);
  const marks = [
    line(`M${across(1)} ${axis}H${across(worst)}`),
    ...ticks.flatMap((rank) => [line(`M${across(rank)} ${axis}v-5`), textBlock(across(rank), axis - 14, "middle", [String(rank)])]),
    ...ranks.flatMap((rank, at) => {
      const [end, row, shift] = at < half ? [1, at + 1, -6] : [worst, ranks.length - at, 6];
      const y = top + pitch * (row - 0.3);
      return [line(`M${across(rank)} ${axis}V${y}H${across(end)}`), textBlock(across(end) + shift, y, shift < 0 ? "end" : "start", lines[at])];
    }),
    ...cliques.map(([first, last], at) =>
      line(`M${across(ranks[first]) - 3} ${axis + 9 * (at + 1)}H${across(ranks[last]) + 3}`, colourOf(0), { "stroke-width": 4 }),
    ),
  ];
  const picture = svg("svg", { width: whole, height: top + pitch * (half + 0.2), role: "img", "aria-label": title }, marks);
  node.replaceChildren(picture);
}
