// A table that can be sorted and filtered.

const MOST_SHOWN = 300;
const WRITERS = { text: String, count: (value) => grouped(value, 1), number: decimal, threshold: thresholdText };
const collator = new Intl.Collator("en", { numeric: true });

function showListing(node, { columns, rows, filters, left_out }) {
  const place = (key) => columns.findIndex((column) => column.key === key);
  const alignment = (column) => (column.kind === "text" ? null : "number");
  const wanted = new Map();
  const body = html("tbody");
  const count = html("p", { class: "note" });
  let order = null;
  let words = [];

  function compare(first, second) {
    const [a, b] = [first[order.at], second[order.at]];
    if (a == null || b == null) return (a == null) - (b == null);
    return order.sign * (typeof a === "string" ? collator.compare(a, b) : a - b);
  }

  function matches(row) {
    const text = words.length ? row.filter((cell) => typeof cell === "string").join(" ").toLowerCase() : "";
    return [...wanted].every(([at, value]) => !value || row[at] === value) && words.every((word) => text.includes(word));
  }

  function refresh() {
    const found = rows.filter(matches);
    if (order) found.sort(compare);
    // A column that is filtered down to one value only takes room from the numbers.
    const hidden = (at) => (wanted.get(at) ? "" : null);
    const text = (value, at) => (value == null ? "" : WRITERS[columns[at].kind](value));
    const cell = (value, at) => html("td", { class: alignment(columns[at]), hidden: hidden(at) }, text(value, at));
    headings.forEach((heading, at) => (heading.hidden = hidden(at) !== null));
    body.replaceChildren(...found.slice(0, MOST_SHOWN).map((row) => html("tr", {}, row.map(cell))));
    const cut = found.length > MOST_SHOWN ? ` The first ${MOST_SHOWN} are shown.` : "";
    const more = left_out ? ` The CSV file has ${grouped(left_out, 0)} more.` : "";
    count.hidden = found.length === rows.length && !cut && !more;
    count.textContent = `${grouped(found.length, 0)} of ${grouped(rows.length, 0)} rows.${cut}${more}`;
  }

  function sortBy(at) {
    const natural = columns[at].kind === "number" ? -1 : 1;
    order = { at, sign: order?.at === at ? -order.sign : natural };
    headings.forEach((heading) => heading.removeAttribute("aria-sort"));
    headings[at].setAttribute("aria-sort", order.sign > 0 ? "ascending" : "descending");
    refresh();
  }

  const controls = Object.entries(filters).map(([key, first]) => {
    const at = place(key);
    const values = distinct(rows.map((row) => row[at])).filter(Boolean);
    wanted.set(at, values.includes(first) ? first : "");
    return choice(key, [["", "all"], ...values.map((value) => [value, value])], wanted.get(at), (value) => {
      wanted.set(at, value);
      refresh();
    });
  });
  const search = (event) => {
    words = event.target.value.toLowerCase().split(/\s+/).filter(Boolean);
    refresh();
  };
  if (controls.length) controls.push(html("label", {}, "search", html("input", { type: "search", size: 12, input: search })));
  const headings = columns.map((column, at) =>
    html("th", { class: alignment(column), scope: "col" }, html("button", { click: () => sortBy(at) }, column.title)),
  );
  const table = html("table", {}, html("thead", {}, html("tr", {}, headings)), body);
  node.append(html("div", { class: "controls" }, controls), html("div", { class: "scroll" }, table), count);
  refresh();
}
