// A table that can be filtered, searched and sorted.

const MAX_SHOWN = 300;
const WRITERS = {
  text: String,
  count: (value) => grouped(value, 1),
  number: decimal,
  threshold: thresholdText,
  interval: (ends) => ends.map((end) => (end == null ? "no limit" : decimal(end))).join(" to "),
};
const collator = new Intl.Collator("en", { numeric: true });

// The rows that the settings ask for, and the value that each filter has for that.
// The reader's own choices come first. A preset then holds only if it leaves some of the rows.
function selectRows({ columns, rows }, filters, settings) {
  const words = (settings.get("search") ?? "").toLowerCase().split(/\s+/).filter(Boolean);
  const textOf = (row) => row.filter((cell, at) => typeof cell === "string" && !columns[at].is_obvious).join(" ").toLowerCase();
  let found = rows.filter((row) => words.every((word) => textOf(row).includes(word)));
  const values = new Map();
  const isChosen = ({ key, options }) => settings.get(key) === "" || options.includes(settings.get(key));
  for (const filter of [...filters.filter(isChosen), ...filters.filter((one) => !isChosen(one))]) {
    const value = isChosen(filter) ? settings.get(filter.key) : filter.preset;
    const left = found.filter((row) => !value || row[filter.at] === value);
    const holds = isChosen(filter) || left.length > 0;
    values.set(filter.at, holds ? value : "");
    if (holds) found = left;
  }
  return { found, values };
}

// `sort` is a column's key, with a minus in front for falling order. Empty cells come last.
function sortRows(rows, columns, sort) {
  const at = columns.findIndex(({ key }) => sort === key || sort === `-${key}`);
  if (at < 0) return;
  const sign = sort.startsWith("-") ? -1 : 1;
  rows.sort((first, second) => {
    const [a, b] = [first, second].map((row) => [row[at]].flat()[0]);
    if (a == null || b == null) return (a == null) - (b == null);
    return sign * (typeof a === "string" ? collator.compare(a, b) : a - b);
  });
}

// The measure that all the rows share and the direction in which it is better, or null.
function sharedMeasure(columns, rows) {
  const at = columns.findIndex(({ key }) => key === "measure");
  const measured = rows.filter((row) => row[at]);
  if (distinct(measured.map((row) => row[at])).length !== 1) return null;
  return { name: measured[0][at], better: measured[0][at + 1] };
}

function titleOf({ title }, measure) {
  return measure ? title.replace("{measure}", measure.name) : title.replace("mean {", "mean of {").replace("{measure}", "the measure");
}

// Builds the listing in the node, and returns its view.
function showListing(node, name, listing, identity) {
  const { columns, rows, left_out: leftOut, file } = listing;
  const setting = (key) => `${name}.${key}`;
  const filters = Object.entries(listing.filters).map(([key, preset]) => {
    const at = columns.findIndex((column) => column.key === key);
    const options = distinct(rows.map((row) => row[at])).filter(Boolean);
    return { key, at, preset, options, ...menu(columns[at].title, key, (value) => choose(setting(key), value)) };
  });
  const search = html("input", { type: "search", size: 12, placeholder: "any word", autocomplete: "off", input: () => adjust(setting("search"), search.value || null) });
  const unfiltered = Object.fromEntries([[setting("search"), null], ...filters.map(({ key }) => [setting(key), ""])]);
  const showAll = html("button", { class: "show-all", click: () => go(addressWith(unfiltered)) }, "Show all");
  const [caption, meanings] = [html("p", { class: "measured-by" }), html("p", { class: "note meanings" })];
  const [count, partial] = [html("span", { class: "count", role: "status" }), html("p", { class: "note partial" })];
  const body = html("tbody");
  let [found, measure, sort] = [[], null, ""];

  const classOf = (column) => (column.kind !== "text" ? "number" : column.names_row ? "name" : null);
  const headings = columns.map((column) => {
    const [first, second] = column.kind === "number" ? [`-${column.key}`, column.key] : [column.key, `-${column.key}`];
    const click = () => choose(setting("sort"), sort === first ? second : first);
    return html("th", { class: classOf(column), scope: "col" }, html("button", { click }));
  });
  // On a narrow screen, one cell with all of a row's names takes the place of their columns.
  const namesHeading = html("th", { class: "names", scope: "col" });

  function save() {
    const ends = (column, cell) => (column.kind === "interval" ? (cell ?? [null, null]) : [cell]);
    const titles = columns.flatMap((column) => {
      const title = titleOf(column, measure);
      return ends(column, column.kind === "interval" ? [`${title}, low end`, `${title}, high end`] : title);
    });
    const lines = found.map((row) => row.flatMap((cell, at) => ends(columns[at], cell)));
    download(leftOut ? `${name} partial` : name, identity, titles, lines);
  }

  function drawRows(values) {
    // A column that a filter or the caption already states, or that is empty, only takes room from the numbers.
    const isStated = (column, at) => values.get(at) || (measure && ["measure", "better"].includes(column.key));
    const isEmpty = (at) => found.length && found.every((row) => row[at] == null || row[at] === "");
    const places = [...columns.keys()].filter((at) => !columns[at].is_obvious && !isEmpty(at));
    const names = places.filter((at) => columns[at].names_row);
    const varying = names.filter((at) => !values.get(at));
    const named = varying.length ? varying : names;
    const shown = places.filter((at) => named.includes(at) || !isStated(columns[at], at));
    columns.forEach((column, at) => {
      const direction = { [column.key]: "ascending", [`-${column.key}`]: "descending" };
      headings[at].ariaSort = Object.hasOwn(direction, sort) ? direction[sort] : null;
      headings[at].firstChild.replaceChildren(...unbroken(titleOf(column, measure)));
      headings[at].hidden = !shown.includes(at);
    });
    namesHeading.textContent = named.map((at) => columns[at].title).join(", ");
    const cell = (row, at) => html("td", { class: classOf(columns[at]) }, row[at] == null ? "" : WRITERS[columns[at].kind](row[at]));
    const namesCell = (row) => html("th", { class: "names", scope: "row" }, named.map((at) => row[at]).filter(Boolean).join(", "));
    body.replaceChildren(...found.slice(0, MAX_SHOWN).map((row) => html("tr", {}, namesCell(row), shown.map((at) => cell(row, at)))));
    meanings.textContent = shown.map((at) => columns[at].meaning).filter(Boolean).join(" ");
  }

  function draw(settings) {
    const selected = selectRows(listing, filters, settings);
    [found, measure, sort] = [selected.found, sharedMeasure(columns, selected.found), settings.get("sort") ?? ""];
    sortRows(found, columns, sort);
    for (const { offer, options, at } of filters) offer([["", "all"], ...options.map((value) => [value, value])], selected.values.get(at));
    setText(search, settings.get("search") ?? "");
    drawRows(selected.values);
    caption.textContent = measure ? `The measure is ${measure.name}, and a ${measure.better} ${measure.name} is better.` : "";
    const cut = found.length > MAX_SHOWN ? ` The first ${MAX_SHOWN} are shown, and the download has them all.` : "";
    count.textContent = `${grouped(found.length, 0)} of ${grouped(rows.length, 0)} ${rows.length > 1 ? "rows" : "row"}.${cut}`;
    showAll.hidden = found.length === rows.length;
  }

  if (leftOut) partial.append(`This page had no room for ${grouped(leftOut, 0)} more rows, so the table and its download are partial. ${file} in the run folder has every row.`);
  const inOrder = filters.toSorted((a, b) => a.at - b.at).map((filter) => filter.node);
  const controls = html("div", { class: "controls" }, inOrder, html("label", {}, "search", search));
  const box = html("div", { class: "scroll" }, html("table", {}, html("thead", {}, html("tr", {}, namesHeading, headings)), body));
  fill(node, {}, [filters.length ? controls : null, caption, box, tableFoot(box, save, count, showAll), partial, meanings]);
  return viewOf(setting(""), (settings) => draw(filters.length ? settings : new Map([["sort", settings.get("sort")]])));
}
