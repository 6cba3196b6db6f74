// A panel's scales, axes and labels. Text is measured, so that it wraps, tilts or thins out and is never cut.

const LINE = 13; // the height of a line of text
const TILT = Math.PI / 4; // of names that do not fit side by side
const [LABEL_FONT, TITLE_FONT] = ["11.5px", "600 13px"]; // as in page.css
const FONT_FAMILY = getComputedStyle(document.body).fontFamily;
const ruler = document.createElement("canvas").getContext("2d");

function widthOf(text, font = LABEL_FONT) {
  ruler.font = `${font} ${FONT_FAMILY}`;
  // The page's digits are all as wide as 0.
  return ruler.measureText(text.replace(/\d/g, "0")).width;
}

const widest = (texts) => Math.max(0, ...texts.map((text) => widthOf(text)));

// The text in lines of at most that width. It breaks after spaces and underscores, and inside a word if it must.
function wrapped(text, width, font) {
  const fits = (part) => widthOf(part.trimEnd(), font) <= width;
  const lines = [];
  for (const piece of text.split(/(?<=[ _])/).flatMap((word) => (fits(word) ? [word] : [...word]))) {
    if (lines.length && fits(lines.at(-1) + piece)) lines.push(lines.pop() + piece);
    else lines.push(piece);
  }
  return lines.filter(Boolean);
}

// Lines of text whose middle is at the height y.
function textBlock(x, y, anchor, lines, more = {}) {
  const spans = lines.map((line, at) => svg("tspan", { x, y: y + 4 + (at - (lines.length - 1) / 2) * LINE }, line));
  return lines.length ? svg("text", { "text-anchor": anchor, ...more }, spans) : null;
}

function evenTicks(low, high, count) {
  const rough = (high - low) / count;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((times) => times * power >= rough * 0.85);
  const first = Math.ceil(low / step - 1e-9);
  const length = Math.floor(high / step + 1e-9) - first + 1;
  return length < 3 ? evenTicks(low, high, count + 1) : Array.from({ length }, (_, at) => (first + at) * step);
}

// Powers of ten if there are enough of them, or else ticks at 1, 2 and 5, or else even ones.
function logTicks(low, high, count) {
  const [first, last] = [Math.floor(Math.log10(low)), Math.ceil(Math.log10(high))];
  const powers = Array.from({ length: last - first + 1 }, (_, at) => Number(`1e${first + at}`));
  const within = (ticks) => ticks.filter((tick) => tick >= low * (1 - 1e-9) && tick <= high * (1 + 1e-9));
  const every = Math.ceil(within(powers).length / (count + 1));
  const choices = [
    within(powers).filter((_, at, all) => (all.length - 1 - at) % every === 0),
    within(powers.flatMap((power) => [power, 2 * power, 5 * power])),
  ];
  return choices.find((ticks) => ticks.length >= 3) ?? evenTicks(low, high, 5);
}

function tickText(value) {
  const size = Math.abs(value);
  return size && (size < 1e-4 || size >= 1e7) ? value.toExponential().replace("+", "") : grouped(value, 12);
}

// A scale maps a value to a share of its axis, and knows its ticks and its label.
function scaleFor(axis, values, count) {
  if (axis.names) {
    return { share: (v) => (v + 0.5) / axis.names.length, ticks: axis.names.map((name, at) => [at, name]), label: axis.label };
  }
  const warp = axis.log ? Math.log10 : (value) => value;
  const known = values.filter((value) => value != null).map(warp).filter(Number.isFinite);
  let [low, high] = axis.span?.map(warp) ?? (known.length ? [Math.min(...known), Math.max(...known)] : [0, 1]);
  const pad = high - low > 1e-12 * Math.abs(high) ? (axis.span ? 0 : (high - low) * 0.06) : Math.abs(high) * 0.05 || 0.05;
  [low, high] = [low - pad, high + pad];
  const ticks = axis.log ? logTicks(10 ** low, 10 ** high, count) : evenTicks(low, high, count);
  return {
    share: (value) => (warp(value) - low) / (high - low),
    ticks: ticks.map((tick) => Number(tick.toPrecision(14)) + 0).map((tick) => [tick, tickText(tick)]),
    label: axis.log && !axis.label.includes("log scale") ? `${axis.label} (log scale)` : axis.label,
  };
}

// Where a panel's parts go. Names on the vertical axis wrap to `nameRoom`, and set the rows' height even if hidden.
function frameFor(panel, width, { nameRoom, hidesNames }) {
  const rows = panel.y.names;
  const reach = panel.series.flatMap((series) => [...(series.low ?? []), ...(series.high ?? [])]);
  const along = (key, extra) => [...panel.series.flatMap((series) => series[key]), ...extra];
  const y = scaleFor(panel.y, along("y", rows ? [] : reach), 5);
  const yTicks = y.ticks.map(([, text]) => wrapped(text, nameRoom ?? width * 0.45));
  const pitch = Math.max(1, ...yTicks.map((lines) => lines.length)) * LINE + 9;
  const tall = rows ? rows.length * pitch : Math.min(Math.max(width * 0.6, 170), 250);
  const yLabel = wrapped(y.label, Math.max(tall, 170));
  const margin = (hidesNames ? 0 : widest(yTicks.flat())) + 10 + yLabel.length * LINE + (y.label ? 5 : 0);
  const right = width - 12;
  const x = scaleFor(panel.x, along("x", rows ? reach : []), Math.max((right - margin) / 70, 3));
  const slot = (right - margin) / x.ticks.length;
  const longest = widest(x.ticks.flatMap(([, text]) => text.split(" ")));
  const tilts = Boolean(panel.x.names) && longest > slot - 6;
  const xTicks = x.ticks.map(([, text]) => (panel.x.names && !tilts ? wrapped(text, slot - 6) : [text]));
  const slant = (text) => widthOf(text) * Math.cos(TILT);
  const left = Math.max(margin, ...(tilts ? xTicks.map(([text], at) => slant(text) + 4 - at * slot * 0.5) : []));
  const ticksHeight = 8 + (tilts ? Math.max(...xTicks.flat().map(slant)) + LINE : Math.max(1, ...xTicks.map((lines) => lines.length)) * LINE);
  const titleLeft = rows ? left : 0;
  const title = wrapped(panel.title, width - titleLeft, TITLE_FONT);
  const xLabel = wrapped(x.label, width - 4);
  const top = title.length ? title.length * LINE + 14 : 8;
  const bottom = top + tall;
  return {
    x, y, width, left, right, top, bottom, tilts, ticksHeight, title, titleLeft, xTicks, xLabel, yLabel,
    yTicks: hidesNames ? [] : yTicks,
    height: bottom + ticksHeight + xLabel.length * LINE + 8,
    across: (value) => left + x.share(value) * (right - left),
    down: (value) => top + (rows ? y.share(value) : 1 - y.share(value)) * (bottom - top),
  };
}

// The labels below the horizontal axis. From the right, one that would touch its neighbour is left out.
function xTickLabels({ x, xTicks, tilts, across, bottom, width }) {
  let free = Infinity;
  return x.ticks.map(([value], at) => [across(value), xTicks[at]]).reverse().map(([place, lines]) => {
    const half = tilts ? LINE / 2 : widest(lines) / 2;
    const middle = Math.min(Math.max(place, half), width - half);
    if (middle + half + 5 > free) return null;
    free = middle - half;
    if (!tilts) return textBlock(middle, bottom + 5 + (lines.length * LINE) / 2, "middle", lines, { class: "tick" });
    return textBlock(0, 0, "end", lines, { class: "tick", transform: `translate(${place + 3} ${bottom + 9}) rotate(${(-TILT * 180) / Math.PI})` });
  });
}

function axesOf(panel, frame) {
  const { x, y, width, left, right, top, bottom, across, down, title, xLabel, yLabel } = frame;
  const rule = (x1, y1, x2, y2) => svg("line", { class: "rule", x1, y1, x2, y2 });
  const middleOf = (lines) => (lines.length * LINE) / 2;
  return [
    ...y.ticks.map(([value]) => rule(left, down(value), right, down(value))),
    ...(panel.x.names ? [] : x.ticks.map(([value]) => rule(across(value), top, across(value), bottom))),
    ...frame.yTicks.map((lines, at) => textBlock(left - 7, down(y.ticks[at][0]), "end", lines)),
    ...xTickLabels(frame),
    svg("line", { x1: left, x2: right, y1: bottom, y2: bottom, stroke: "#aab2bd" }),
    textBlock(frame.titleLeft, 4 + middleOf(title), "start", title, { class: "title" }),
    textBlock(Math.min((left + right) / 2, width - 2 - widest(xLabel) / 2), bottom + frame.ticksHeight + 3 + middleOf(xLabel), "middle", xLabel),
    textBlock(-(top + bottom) / 2, 2 + middleOf(yLabel), "middle", yLabel, { transform: "rotate(-90)" }),
  ];
}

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
