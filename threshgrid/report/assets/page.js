// Fills in a data set's part of the page when it is first shown.

const articles = [...document.querySelectorAll("article")];
const filled = new Set();

function fillIn(article, { figures, listings, curves }) {
  const each = (selector, act) => article.querySelectorAll(selector).forEach(act);
  each("[data-listing]", (node) => showListing(node, listings[node.dataset.listing]));
  each("[data-explorer]", (node) => showExplorer(node, curves));
  each("[data-figure]", (node) => {
    const figure = figures[node.dataset.figure];
    whenSized(node, (width) => (figure.ranks ? drawRankDiagram : drawFigure)(node, figure, width));
  });
}

function showChapter(index) {
  articles.forEach((article, at) => (article.hidden = at !== index));
  if (!filled.has(index)) fillIn(articles[index], DATA.chapters[index]);
  filled.add(index);
  const links = [...articles[index].querySelectorAll("section")].map((section, at) => {
    section.id = `section-${index}-${at}`;
    return html("a", { href: `#${section.id}` }, section.dataset.title);
  });
  document.querySelector("nav").replaceChildren(...links);
}

const datasets = document.getElementById("dataset");
datasets?.addEventListener("change", () => showChapter(datasets.selectedIndex));
showChapter(datasets?.selectedIndex ?? 0);
