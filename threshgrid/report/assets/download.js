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
