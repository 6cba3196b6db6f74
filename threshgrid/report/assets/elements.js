// Building elements and writing numbers. Text only ever enters the page as text nodes.

const DATA = JSON.parse(document.getElementById("data").textContent);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else if (value != null) node.setAttribute(name, value);
  }
  node.append(...children.flat().filter((child) => child != null));
  return node;
}

const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const distinct = (values) => [...new Set(values)];
const formats = []; // by their decimals, as making one takes far longer than using it
const grouped = (value, decimals) => (formats[decimals] ??= new Intl.NumberFormat("en-US", { maximumFractionDigits: decimals })).format(value);

function decimal(value) {
  const size = Math.abs(value);
  if (size >= 100) return grouped(value, 1);
  if (size && size < 1e-6) return value.toExponential(1);
  return size && size < 0.001 ? value.toPrecision(2) : value.toFixed(4);
}

// Near 1, the distance from 1 is what matters.
const thresholdText = (value) =>
  value > 0.999 && value < 1 ? value.toFixed(1 - Math.floor(Math.log10(1 - value))) : decimal(value);

// A labelled menu. `offer` gives it its options, as pairs of a value and a text, and selects one.
function menu(label, name, choose) {
  const select = html("select", { name, autocomplete: "off", change: () => choose(select.value) });
  const node = html("label", {}, label, select);
  let offered = null;
  function offer(options, selected) {
    if (offered !== JSON.stringify(options)) select.replaceChildren(...options.map(([value, text]) => html("option", { value }, text)));
    offered = JSON.stringify(options);
    select.value = selected;
    node.hidden = options.length < 2;
  }
  return { node, offer };
}

// Writing to a box moves its caret, so one that already holds the text is left alone.
function setText(box, text) {
  if (box.value !== text) box.value = text;
}

// What depends on the room that there is: figures are drawn to their width, and a box that scrolls says so.

const fitters = new Map();

// Has `fit` called with the node's width whenever the page is drawn or resized, if the node is visible.
const whenVisible = (node, fit) => fitters.set(node, fit);

function fitPage() {
  const visible = [...fitters].filter(([node]) => !node.closest("[hidden], details:not([open])"));
  // All are measured first, so that the browser lays the page out once.
  const widths = visible.map(([node]) => node.clientWidth);
  visible.forEach(([, fit], at) => widths[at] && fit(widths[at]));
}

// Draws once the node is visible, and again whenever its width changes.
function whenSized(node, draw) {
  let drawn = 0;
  whenVisible(node, (width) => {
    if (width !== drawn) draw(width);
    drawn = width;
  });
}

// Keeps in the box's `data-more` the sides beyond which it has more to show, and passes them to `tell`.
function cueScrolling(box, tell = () => {}) {
  function update() {
    const beyond = {
      left: box.scrollLeft,
      right: box.scrollWidth - box.clientWidth - box.scrollLeft,
      below: box.scrollHeight - box.clientHeight - box.scrollTop,
    };
    const sides = Object.keys(beyond).filter((side) => beyond[side] > 2);
    if (box.dataset.more === sides.join(" ")) return;
    box.dataset.more = sides.join(" ");
    tell(sides);
  }
  box.addEventListener("scroll", update);
  whenVisible(box, update);
}

addEventListener("resize", fitPage);
