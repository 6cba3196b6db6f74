// A panel's scales, axes and labels. Text is measured, so that it wraps, tilts or thins out and is never cut.

const LINE = 13; // the height of a line of text
const TILT = Math.PI / 4; // of names that do not fit side by side
const [LABEL_FONT, TITLE_FONT] = ["11.5px", "600 13px"]; // as in charts.css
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
