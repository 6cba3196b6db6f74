// A fold's exact counts at a threshold, and the measures that follow from them.

const quotient = (above, below) => (below ? above / below : 0);
const MEASURES = {
  recall: ({ tp, fn }) => tp / (tp + fn),
  precision: ({ tp, fp }) => quotient(tp, tp + fp),
  "false-alarm rate": ({ fp, tn }) => fp / (fp + tn),
  "share flagged": ({ tp, fp, fn, tn }) => (tp + fp) / (tp + fp + fn + tn),
  "F-measure": ({ tp, fp, fn }) => quotient(2 * tp, 2 * tp + fp + fn),
  "G-mean": ({ tp, fp, fn, tn }) => Math.sqrt((tp * tn) / ((tp + fn) * (fp + tn))),
  MCC: ({ tp, fp, fn, tn }) => quotient(tp * tn - fp * fn, Math.sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn))),
};

// The counts when so many units of the positives and of the negatives are flagged.
function countsOf({ positives, negatives }, [caught, alarms]) {
  const [tp, fp] = [caught * positives.unit, alarms * negatives.unit];
  return { tp, fp, fn: Math.max(positives.total - tp, 0), tn: Math.max(negatives.total - fp, 0) };
}

const flaggedAtStop = (curve, stop) => [curve.positives.flagged[stop], curve.negatives.flagged[stop]];

// Every threshold whose counts are stored, in rising order: the stops, and both edges of each bin that holds a score.
function storedThresholds(curve) {
  if (curve.stored) return curve.stored;
  const sizesByBin = new Map();
  [curve.positives, curve.negatives].forEach(({ bins: [gaps, sizes] }, side) => {
    let bin = 0;
    gaps.forEach((gap, at) => {
      bin += gap;
      for (const edge of [bin, bin + 1]) if (!sizesByBin.has(edge)) sizesByBin.set(edge, [0, 0]);
      sizesByBin.get(bin)[side] = sizes[at];
    });
  });
  const stored = curve.thresholds.map((threshold, stop) => ({ threshold, flagged: flaggedAtStop(curve, stop) }));
  let flagged = [0, 0];
  for (const [bin, sizes] of [...sizesByBin].sort(([a], [b]) => b - a)) {
    flagged = flagged.map((sum, side) => sum + sizes[side]);
    stored.push({ threshold: Number(`${bin}e${-curve.decimals}`), flagged });
  }
  return (curve.stored = stored.sort((a, b) => a.threshold - b.threshold));
}

// The wanted threshold with its counts. If those are not known, the nearest stored threshold with its own.
function countAt(curve, wanted) {
  const stored = storedThresholds(curve);
  const above = stored.find(({ threshold }) => threshold >= wanted) ?? stored.at(-1);
  const below = stored.findLast(({ threshold }) => threshold <= wanted) ?? stored[0];
  // Counts only fall as the threshold rises, so between two that agree they are the same.
  const isKnown = `${above.flagged}` === `${below.flagged}`;
  const nearest = above.threshold - wanted < wanted - below.threshold ? above : below;
  return { threshold: isKnown ? wanted : nearest.threshold, counts: countsOf(curve, nearest.flagged), flagged: nearest.flagged };
}

// A threshold that catches at least that share of the positives, and flags no more rows than it must.
// Of those that flag the same rows, it is the shortest to write.
function thresholdForRecall(curve, recall) {
  const stored = storedThresholds(curve);
  const highest = stored.findLast(({ flagged }) => MEASURES.recall(countsOf(curve, flagged)) >= recall - 1e-9) ?? stored[0];
  const alike = stored.filter(({ flagged }) => `${flagged}` === `${highest.flagged}`).map(({ threshold }) => threshold);
  return alike.sort((a, b) => `${a}`.length - `${b}`.length)[0];
}

// The least and the most that the errors cost. A price is a number, or else a column's name. A column's sums are
// stored only at the stops, so between two of those the ends can differ.
function costOf(curve, { counts, flagged }, prices) {
  const [misses, alarms] = [["fn", curve.positives], ["fp", curve.negatives]].map(([error, tally], side) => {
    if (typeof prices[error] === "number") return [0, 1].map(() => prices[error] * counts[error]);
    const around = [tally.flagged.findLastIndex((units) => units >= flagged[side]), tally.flagged.findIndex((units) => units <= flagged[side])];
    return around.map((stop) => tally.costs[stop]).sort((a, b) => a - b);
  });
  return misses.map((cost, end) => cost + alarms[end]);
}

// The threshold explorer: one model's counts, measures and curves on one fold, at a threshold that the reader sets.

const COUNT_TITLES = { tp: "caught", fn: "missed", fp: "false alarms", tn: "rightly passed" };
const PRICE_TITLES = { fp: "cost of a false alarm", fn: "cost of a miss" };
const PER_ROWS = 10_000;
const BY_RECALL = "recall "; // in the address, it turns the threshold into a wanted recall

// The number that a text holds, or NaN. Commas may group its thousands.
function readNumber(text) {
  const plain = /^\s*[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?\s*$/.test(text) ? text.replaceAll(",", "") : text;
  return plain.trim() && Number.isFinite(Number(plain)) ? Number(plain) : NaN;
}

// Draws the two curves, and returns a function that puts a ring on each at some counts.
function drawCurves(node, curve, points, width) {
  const atStops = curve.thresholds.map((_, stop) => countsOf(curve, flaggedAtStop(curve, stop)));
  const { recall, precision, "false-alarm rate": rate } = MEASURES;
  // A logarithmic axis has no 0, so no false alarm at all is drawn at its left edge.
  const edge = Math.min(...atStops.map(rate).filter(Boolean), 0.1) / 2;
  const plots = [
    ["Precision against recall", { label: "recall" }, recall, "precision", (counts) => (counts.tp + counts.fp ? precision(counts) : null)],
    ["Recall against false alarms (ROC)", { label: "false-alarm rate, with 0 at the left end", log: true }, (counts) => rate(counts) || edge, "recall", recall],
  ];
  node.replaceChildren();
  const movers = plots.map(([title, xAxis, xOf, label, yOf]) => {
    const [x, y] = [atStops.map(xOf), atStops.map(yOf)];
    const dots = points.map(([, name, stop]) => ({ name, x: [x[stop]], y: [y[stop]], mark: "dots", size: 1.35 }));
    const panel = { title, x: xAxis, y: { label }, series: [{ name: "", x, y, mark: "line" }, ...dots] };
    const { node: chart, frame } = drawPanel(panel, dots.map((dot) => dot.name), width < 560 ? width : Math.floor((width - GAP) / 2));
    const ring = svg("circle", { r: 10, fill: "none", stroke: "#1b2430", "stroke-width": 2 });
    node.append(fill(chart, {}, [ring]));
    return (counts) =>
      fill(ring, { cx: frame.across(xOf(counts)), cy: frame.down(yOf(counts) ?? 0), visibility: yOf(counts) == null ? "hidden" : "visible" }, []);
  });
  return (counts) => movers.forEach((move) => move(counts));
}

// The counts in a sentence, in a table and as measures.
function describeCounts({ threshold, counts }, cost, isWeighted) {
  const rows = counts.tp + counts.fp + counts.fn + counts.tn;
  // Rounded as `wording.count` rounds them for the first screen.
  const scaled = (count) => {
    const value = (count * PER_ROWS) / rows;
    if (value >= 1) return value < 99.95 ? value.toFixed(1) : grouped(value, 0);
    return value ? value.toPrecision(2) : "0";
  };
  const strong = (text, role) => html("strong", { "data-shown": role }, text);
  const line = ([key, title]) =>
    html("tr", {}, html("th", { scope: "row" }, title), html("td", { "data-scaled": key }, scaled(counts[key])), html("td", { "data-count": key }, grouped(counts[key], 1)));
  const measures = [
    ...Object.entries(MEASURES).map(([name, measure]) => [name, decimal(measure(counts))]),
    ["cost in 10,000 rows", distinct(cost.map(scaled)).join(" to ")],
  ];
  const headings = ["rows that are", "in 10,000 rows", isWeighted ? "in this fold, weighted" : "in this fold"];
  return {
    sentence: [
      ...["Flag a row when its score is at least ", strong(String(threshold), "threshold"), ". On this fold, in 10,000 rows, "],
      ...[strong(scaled(counts.tp), "caught"), ` of ${scaled(counts.tp + counts.fn)} positives are caught, with `],
      ...[strong(scaled(counts.fp), "false-alarms"), " false alarms."],
    ],
    table: [
      html("thead", {}, html("tr", {}, headings.map((heading) => html("th", { scope: "col" }, heading)))),
      html("tbody", {}, Object.entries(COUNT_TITLES).map(line)),
    ],
    measures: measures.map(([name, text]) => html("div", {}, html("dt", {}, name), html("dd", { "data-measure": name }, text))),
  };
}

// Why the counts are not at the threshold that was typed, or nothing if they are.
function whyMoved(typed, threshold, curve) {
  if (typed == null || readNumber(typed) === threshold) return "";
  if (Number.isNaN(readNumber(typed))) return `Type a number, such as ${threshold}. Until then, the counts are for that one.`;
  const step = Number(`1e${-curve.decimals}`);
  return `This page has no room for the counts at exactly ${readNumber(typed)}, so it moved to the nearest threshold that it holds, ${threshold}. For this model and fold it holds every multiple of ${step}.`;
}

// Builds the explorer in the node, and returns its view.
function showExplorer(node, explorer, identity) {
  const { curves, opening, tuning_rows: tuningRows } = explorer;
  const THRESHOLD = "explorer.threshold";
  const labels = { model: "model", fold: "test fold", tune_on: "techniques tuned on" };
  const menus = Object.fromEntries(Object.entries(labels).map(([key, label]) => [key, menu(label, key, (value) => choose(`explorer.${key}`, value))]));
  const box = html("input", { type: "text", name: "threshold", autocomplete: "off", spellcheck: "false", input: () => adjust(THRESHOLD, box.value) });
  const numberBox = (name, attributes, set) =>
    html("input", { type: "number", name, min: 0, step: "any", autocomplete: "off", ...attributes, input: ({ target }) => set(target.value || null) });
  const recallBox = numberBox("recall", { max: 1, placeholder: "such as 0.8" }, (text) => adjust(THRESHOLD, text && BY_RECALL + text));
  const priceBoxes = Object.keys(PRICE_TITLES).map((error) =>
    numberBox(error, { placeholder: explorer.prices[error] }, (text) => adjust(`explorer.${error}`, text)),
  );
  const drag = () => adjust(THRESHOLD, curve.thresholds[slider.value]);
  const slider = html("input", { type: "range", min: 0, autocomplete: "off", "aria-label": "Move the threshold", input: drag });
  const stepper = (label, sign, side) => html("button", { class: "step", "aria-label": label, click: () => adjust(THRESHOLD, neighbours[side]) }, sign);
  const steppers = [stepper("Lower the threshold", "−", 0), stepper("Raise the threshold", "+", 1)];
  const reset = html("button", { click: () => choose(THRESHOLD, null) }, `recommended: ${opening}`);
  const [buttons, charts] = ["legend", "panels"].map((name) => html("div", { class: name }));
  const aboutButtons = html("span", {}, " A technique's button sets the threshold that the technique chose for this model and fold.");
  const moved = html("p", { class: "moved", role: "status" });
  const parts = { sentence: html("p", { class: "outcome" }), table: html("table", { class: "counts" }), measures: html("dl", { class: "measures" }) };
  let [curve, tuneOn, points, pointButtons, shown, neighbours] = [null, null, [], [], null, []];
  let [chartsWidth, moveRings] = [0, () => {}];

  function drawCharts() {
    if (chartsWidth) moveRings = drawCurves(charts, curve, points, chartsWidth);
  }

  // Selects the model, the fold and the tuning rows. A setting that is not on offer gives way to the first that is.
  function drawMenus(settings) {
    function offer(key, values, textOf = String) {
      const value = values.includes(settings.get(key)) ? settings.get(key) : values[0];
      menus[key].offer(values.map((each) => [each, textOf(each)]), value);
      menus[key].node.hidden &&= key === "tune_on";
      return value;
    }
    const model = offer("model", distinct(curves.map((each) => each.model)));
    const folds = curves.filter((each) => each.model === model);
    const fold = offer("fold", folds.map((each) => String(each.fold)));
    const chosen = folds.find((each) => String(each.fold) === fold);
    const tunings = Object.keys(tuningRows).filter((key) => chosen.points.some(([each]) => each === key));
    const tuning = offer("tune_on", tunings, (key) => tuningRows[key]);
    if (chosen === curve && tuning === tuneOn) return;
    [curve, tuneOn, points] = [chosen, tuning, chosen.points.filter(([each]) => each === tuning)];
    pointButtons = points.map(([, name, stop], index) => html("button", { click: () => choose(THRESHOLD, curve.thresholds[stop]) }, swatch(index), name));
    buttons.replaceChildren(...(explorer.is_recommended ? [reset] : []), ...pointButtons);
    aboutButtons.hidden = !points.length;
    drawCharts();
  }

  function draw(settings) {
    drawMenus(settings);
    const [typed, stops] = [settings.get("threshold"), curve.thresholds];
    const recall = typed?.startsWith(BY_RECALL) ? typed.slice(BY_RECALL.length) : null;
    const isShare = readNumber(recall ?? "") >= 0 && readNumber(recall) <= 1;
    const wanted = isShare ? thresholdForRecall(curve, readNumber(recall)) : readNumber(typed ?? "");
    shown = countAt(curve, Number.isNaN(wanted) ? opening : wanted);
    const { threshold } = shown;
    const faults = [];
    if (recall == null) faults.push(whyMoved(typed, threshold, curve));
    else if (!isShare) faults.push("Type a recall between 0 and 1, such as 0.8 for 80% of the positives.");
    setText(box, recall == null && typed != null ? typed : String(threshold));
    setText(recallBox, recall ?? "");
    const prices = { ...explorer.prices };
    for (const priceBox of priceBoxes) {
      const [error, text] = [priceBox.name, settings.get(priceBox.name) ?? ""];
      setText(priceBox, text);
      if (readNumber(text) >= 0) prices[error] = readNumber(text);
      else if (text) faults.push(`The ${PRICE_TITLES[error]} must be 0 or more. Until then, it is ${prices[error]}.`);
    }
    moved.textContent = faults.join(" ").trim();
    slider.max = stops.length - 1;
    slider.value = stops.filter((stop) => stop < threshold).length;
    slider.ariaValueText = threshold;
    neighbours = [stops.findLast((stop) => stop < threshold), stops.find((stop) => stop > threshold)];
    steppers.forEach((button, side) => (button.disabled = neighbours[side] == null));
    reset.ariaPressed = threshold === opening;
    pointButtons.forEach((button, at) => (button.ariaPressed = stops[points[at][2]] === threshold));
    for (const [name, children] of Object.entries(describeCounts(shown, costOf(curve, shown, prices), explorer.is_weighted))) parts[name].replaceChildren(...children);
    moveRings(shown.counts);
  }

  const priceControls = html("div", { class: "controls" }, priceBoxes.map((each) => html("label", {}, PRICE_TITLES[each.name], each)));
  const save = () => downloadAsShown([...parts.table.rows], "explorer", { ...identity, model: curve.model, "test fold": curve.fold, threshold: shown.threshold });
  node.append(
    html("div", { class: "controls" }, Object.values(menus).map((each) => each.node), html("label", {}, "threshold", box), html("label", {}, "or a wanted recall", recallBox)),
    html("div", { class: "slider" }, steppers[0], slider, steppers[1]),
    moved,
    parts.sentence,
    html("div", { class: "explored" }, html("div", {}, parts.table, tableFoot(null, save), parts.measures, priceControls), charts),
    buttons,
    html("p", { class: "note" }, explorer.about_opening, aboutButtons),
  );
  whenSized(charts, (width) => {
    chartsWidth = width;
    drawCharts();
    moveRings(shown.counts);
  });
  return viewOf("explorer.", draw);
}
