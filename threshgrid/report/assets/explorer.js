// The threshold explorer: one fold's counts, measures and curves at the slider's stop.

const quotient = (above, below) => (below ? above / below : 0);
const MEASURES = {
  Recall: ({ tp, fn }) => tp / (tp + fn),
  Precision: ({ tp, fp }) => quotient(tp, tp + fp),
  FPR: ({ fp, tn }) => fp / (fp + tn),
  "F-measure": ({ tp, fp, fn }) => quotient(2 * tp, 2 * tp + fp + fn),
  "G-mean": ({ tp, fp, fn, tn }) => Math.sqrt((tp * tn) / ((tp + fn) * (fp + tn))),
  MCC: ({ tp, fp, fn, tn }) => quotient(tp * tn - fp * fn, Math.sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn))),
};

function countsAt({ tp, fp, positives, negatives }, stop) {
  return { tp: tp[stop], fp: fp[stop], fn: Math.max(positives - tp[stop], 0), tn: Math.max(negatives - fp[stop], 0) };
}

function curvePanels(curve, points) {
  const counts = curve.thresholds.map((_, stop) => countsAt(curve, stop));
  const recall = counts.map(MEASURES.Recall);
  const precision = counts.map((each) => (each.tp + each.fp ? MEASURES.Precision(each) : null));
  // A logarithmic axis has no 0, so no false alarm at all is drawn at its left edge.
  const edge = Math.min(...counts.map(MEASURES.FPR).filter(Boolean), 0.1) / 2;
  const fpr = counts.map((each) => MEASURES.FPR(each) || edge);
  const panel = (title, xAxis, yLabel, x, y) => ({
    title,
    x: xAxis,
    y: { label: yLabel },
    series: [
      { name: "", x, y, mark: "line" },
      ...points.map(([, name, stop]) => ({ name, x: [x[stop]], y: [y[stop]], mark: "dots", size: 1.35 })),
    ],
  });
  return [
    panel("Precision-recall", { label: "recall" }, "precision", recall, precision),
    panel("ROC", { label: "false positive rate (0 at the left edge)", log: true }, "recall", fpr, recall),
  ];
}

function showExplorer(node, curves) {
  const chosen = { model: curves[0].model, fold: String(curves[0].fold), tune_on: node.dataset.tuneOn };
  const [controls, buttons, charts] = ["controls", "legend", "panels"].map((name) => html("div", { class: name }));
  const slider = html("input", { type: "range", min: 0, "aria-label": "Threshold", input: () => move(+slider.value) });
  const output = html("output");
  const cells = Object.fromEntries(["tp", "fn", "fp", "tn"].map((name) => [name, html("td", { "data-count": name })]));
  const measures = html("dl", { class: "measures" });
  let [curve, points, cursors, technique] = [null, [], [], null];

  function move(stop) {
    const counts = countsAt(curve, stop);
    slider.value = stop;
    output.value = thresholdText(curve.thresholds[stop]);
    output.title = curve.thresholds[stop];
    slider.setAttribute("aria-valuetext", output.value);
    for (const [name, cell] of Object.entries(cells)) cell.textContent = grouped(counts[name], 1);
    const entry = ([name, measure]) => html("div", {}, html("dt", {}, name), html("dd", {}, decimal(measure(counts))));
    measures.replaceChildren(...Object.entries(MEASURES).map(entry));
    points.forEach((point, at) => buttons.children[at].setAttribute("aria-pressed", point[2] === stop));
    cursors.forEach((follow) => follow(stop));
  }

  function draw() {
    const legend = points.map(([, name]) => name);
    const width = charts.clientWidth;
    const each = width < 560 ? width : Math.floor((width - GAP) / 2);
    charts.replaceChildren();
    cursors = (width ? curvePanels(curve, points) : []).map((panel) => {
      const { node: chart, frame } = drawPanel(panel, legend, each);
      const ring = svg("circle", { r: 10, fill: "none", stroke: "#1b2430", "stroke-width": 2 });
      const { x, y } = panel.series[0];
      chart.append(ring);
      charts.append(chart);
      return (stop) => {
        const [cx, cy] = [frame.across(x[stop]), frame.down(y[stop] ?? 0)];
        fill(ring, { cx, cy, visibility: y[stop] == null ? "hidden" : "visible" }, []);
      };
    });
  }

  // Keeps the present choice if it is on offer, and gives the control that changes it.
  function offer(key, values) {
    if (!values.includes(chosen[key])) chosen[key] = values[0];
    const control = choice(key, values.map((value) => [value, value]), chosen[key], (value) => {
      chosen[key] = value;
      load();
      controls.querySelector(`[name=${key}]`).focus();
    });
    return values.length > 1 ? [control] : [];
  }

  function load() {
    const offers = offer("model", distinct(curves.map((each) => each.model)));
    const folds = curves.filter((each) => each.model === chosen.model);
    offers.push(...offer("fold", folds.map((each) => String(each.fold))));
    curve = folds.find((each) => String(each.fold) === chosen.fold);
    offers.push(...offer("tune_on", distinct(curve.points.map(([tuneOn]) => tuneOn))));
    controls.replaceChildren(...offers);
    points = curve.points.filter(([tuneOn]) => tuneOn === chosen.tune_on);
    const button = ([, name, stop], index) => {
      const click = () => {
        technique = name;
        move(stop);
      };
      return html("button", { click }, swatch(index), name);
    };
    buttons.replaceChildren(...points.map(button));
    slider.max = curve.thresholds.length - 1;
    draw();
    move((points.find(([, name]) => name === technique) ?? points[0])?.[2] ?? slider.max >> 1);
  }

  const row = (...parts) => html("tr", {}, parts.map((part) => (typeof part === "string" ? html("th", {}, part) : part)));
  const confusion = html(
    "table",
    { class: "confusion" },
    html("thead", {}, row("", "flagged", "not flagged")),
    html("tbody", {}, row("positive", cells.tp, cells.fn), row("negative", cells.fp, cells.tn)),
  );
  node.append(
    controls,
    buttons,
    html("div", { class: "slider" }, html("div", {}, html("small", {}, "threshold"), output), slider),
    html("div", { class: "explored" }, html("div", {}, confusion, measures), charts),
  );
  load();
  whenSized(charts, () => {
    draw();
    move(+slider.value);
  });
}
