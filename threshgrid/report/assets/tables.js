// What every table has: a line below it, with a cue for what is out of view and a button that downloads it.

const CUES = { right: "more columns →", below: "more rows ↓" };

// A heading may wrap, but not at the hyphen of a word such as F-measure.
const unbroken = (title) => title.split(/(\b\w-\w+)/).map((part, at) => (at % 2 ? html("span", { class: "unbroken" }, part) : part));

function tableFoot(box, save, ...notes) {
  const cue = html("span", { class: "cue" });
  if (box) {
    cueScrolling(box, (sides) => {
      const cues = sides.flatMap((side) => CUES[side] ?? []);
      cue.textContent = cues.length ? `Scroll for ${cues.join(" and ")}` : "";
    });
  }
  return html("div", { class: "table-foot" }, notes, cue, html("button", { class: "download", click: save }, "Download CSV"));
}

function cellText(cell) {
  const text = cell.textContent.replace(/\s+/g, " ").trim();
  return /^[+-]?\d{1,3}(,\d{3})+(\.\d+)?$/.test(text) ? text.replaceAll(",", "") : text;
}

// Downloads a table with its numbers as they are shown.
function downloadAsShown(rows, stem, identity) {
  const [headings, ...body] = rows.map((row) => [...row.children].filter((cell) => !cell.ariaHidden).map(cellText));
  const added = Object.entries(identity).filter(([name, value]) => value != null && !headings.some((heading) => heading.toLowerCase() === name));
  download(stem, Object.fromEntries(added), headings, body.map((cells) => headings.map((_, at) => cells[at])));
}

// For a table that came with the page, or a list that is laid out as one. Its `data-name` names the file,
// and a `data-tuned-on` or `data-technique` on it or around it becomes a column.
function equipTable(table, identity) {
  const box = table.closest(".scroll");
  const stem = table.dataset.name ?? table.closest("section")?.dataset.title ?? "table";
  const { tunedOn, technique } = table.closest("[data-tuned-on], [data-technique]")?.dataset ?? {};
  const rows = [...(table.rows ?? table.querySelectorAll(".line"))];
  const save = () => downloadAsShown(rows, stem, { ...identity, "tuned on": tunedOn, technique });
  for (const heading of table.querySelectorAll("thead th:not(:has(*))")) heading.replaceChildren(...unbroken(heading.textContent));
  (box ?? table).after(tableFoot(box, save));
}

// Saving a table as a CSV file that both pandas and a spreadsheet read rightly.

const NUMBER = /^[+-]?((0|[1-9]\d*)(\.\d+)?|\.\d+)(e[+-]?\d+)?$/;
const FORMULA = /^\s*[-=+@]|^[\t\r]/;
const DATE_OR_TIME = /^\s*\d[\d\s:/.,-]*([ap]m)?$/i; // such as the ratio 1:3

// As in the run folder's CSV files, an apostrophe keeps text from being taken for something else.
function csvField(value) {
  if (typeof value !== "string" || NUMBER.test(value)) return value ?? "";
  const guard = FORMULA.test(value) || DATE_OR_TIME.test(value) ? "'" : "";
  return `"${guard}${value.replaceAll('"', '""')}"`;
}

// `identity` holds the columns that are the same in every row, by their headings. They come first.
function download(stem, identity, headings, rows) {
  const lines = [[...Object.keys(identity), ...headings], ...rows.map((row) => [...Object.values(identity), ...row])];
  const text = lines.map((line) => `${line.map(csvField).join(",")}\n`);
  // The byte order mark tells Excel that the file is UTF-8.
  const href = URL.createObjectURL(new Blob(["\ufeff", ...text], { type: "text/csv" }));
  const name = `${identity["data set"] ?? "all"} ${stem}`.match(/[\p{L}\p{N}_]+/gu).join("-");
  html("a", { href, download: `${name}.csv` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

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
