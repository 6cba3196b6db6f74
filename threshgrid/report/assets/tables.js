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
