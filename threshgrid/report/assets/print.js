// Printing: the page is drawn at the paper's width, and a table that is still too wide is scaled down.
// Of many data sets, only the one that is shown prints.

const printStyle = document.getElementById("print");

addEventListener("beforeprint", () => {
  isPrinting = true;
  printStyle.media = "all"; // so that what is measured now is the layout on paper
  for (const one of chapters.filter((each) => each === chapter || !("oneOfMany" in each.article.dataset))) {
    one.article.hidden = false;
    drawChapter(one, one === chapter ? address : new URLSearchParams());
  }
  // A summary that is a row of a list already gives its result, so that list prints as the reader left it.
  for (const node of document.querySelectorAll("details:not(:has(> summary.line))")) node.open = true;
  fitPage();
  const tables = [...document.querySelectorAll("table")];
  const shares = tables.map((table) => table.parentNode.clientWidth / table.offsetWidth);
  tables.forEach((table, at) => shares[at] < 1 && table.style.setProperty("--fit", shares[at] * 0.97));
});

addEventListener("afterprint", () => {
  printStyle.media = "print";
  for (const table of document.querySelectorAll("table")) table.style.removeProperty("--fit");
  drawPage();
  scrollToPlace();
  isPrinting = false;
});
