// Commands name the run folder. Opened from that folder, the page knows its whole path, so they work anywhere.
// The path is not written into the file, which may be passed on.

if (location.protocol === "file:") {
  // Unlike decodeURIComponent, this way of decoding lets a bare percent sign stand.
  const query = new URLSearchParams(`path=${location.pathname.replace(/[+&]/g, encodeURIComponent)}`);
  const parts = query.get("path").split("/").slice(0, -1);
  const path = parts.join("/").replace(/^\/(?=\w:\/)/, ""); // on Windows, no slash comes before the drive
  const quoted = /^[\w@%+=:,./-]+$/.test(path) ? path : `'${path.replaceAll("'", `'"'"'`)}'`;
  for (const node of document.querySelectorAll("[data-folder]")) {
    if (node.dataset.folder === parts.at(-1)) node.textContent = quoted;
  }
}

// Draws the page from the address: the data set, the place in it, and each of its views.

const [header, nav, picker] = ["header", "nav", "#dataset"].map((selector) => document.querySelector(selector));
const chapters = [...document.querySelectorAll("article")].map((article, at) => ({
  ...DATA.chapters[at],
  article,
  sections: [...article.querySelectorAll("section[data-title]")],
  details: [...article.querySelectorAll("details"), ...document.querySelectorAll("footer details")],
}));
const opensByDefault = new Set(document.querySelectorAll("details[open]"));
let chapter = null; // the one that is shown
let placedAt = 0; // where the page last scrolled itself to
let isPrinting = false;

// Builds a chapter's tables, explorer and figures, and returns the views that draw them.
function buildViews({ article, name, figures, listings, explorer }) {
  const each = (selector, build) => [...article.querySelectorAll(selector)].map(build);
  const identity = { "data set": name };
  each("table, .techniques", (table) => equipTable(table, identity));
  each("[data-figure]", (node) => {
    const figure = figures[node.dataset.figure];
    whenSized(node, (width) => (figure.ranks ? drawRankDiagram : drawFigure)(node, figure, width));
  });
  return [
    ...each("[data-listing]", (node) => showListing(node, node.dataset.listing, listings[node.dataset.listing], identity)),
    ...each("[data-explorer]", (node) => showExplorer(node, explorer, identity)),
  ];
}

function drawChapter(one, settings) {
  one.views ??= buildViews(one);
  for (const view of one.views) view(settings);
}

// `toggled` lists, by their places, the details that the reader has opened or closed.
function drawDetails() {
  const toggled = (address.get("toggled") ?? "").split("-");
  chapter.details.forEach((node, at) => (node.open = opensByDefault.has(node) !== toggled.includes(String(at))));
}

function noteDetails() {
  const toggled = chapter.details.flatMap((node, at) => (node.open === opensByDefault.has(node) ? [] : at)).join("-");
  if (!isPrinting && toggled !== (address.get("toggled") ?? "")) amend({ toggled: toggled || null });
}

const currentSection = () => chapter.sections.find((section) => section.dataset.title === address.get("section")) ?? chapter.sections[0];

function sectionLink(section) {
  function click(event) {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go(addressWith({ section: section.dataset.title }), null);
    scrollToPlace();
    fill(section, { tabindex: -1 }, []).focus({ preventScroll: true });
  }
  return html("a", { click }, section.dataset.title);
}

function drawNav() {
  chapter.sections.forEach((section, at) => {
    const [link, isCurrent] = [nav.children[at], section === currentSection()];
    link.href = `#${addressWith({ section: section.dataset.title })}`;
    if (isCurrent && !link.ariaCurrent) nav.scrollLeft = link.offsetLeft - (nav.clientWidth - link.offsetWidth) / 2;
    link.ariaCurrent = isCurrent ? "location" : null;
  });
}

function drawPage() {
  const named = chapters.find((one) => one.name === address.get("dataset"));
  // What was chosen for a data set that this page lacks says nothing about another.
  if (!named && address.has("dataset")) return amend(Object.fromEntries([...address.keys()].map((key) => [key, null])));
  if (chapter !== (named ?? chapters[0])) {
    chapter = named ?? chapters[0];
    nav.replaceChildren(...chapter.sections.map(sectionLink));
  }
  for (const one of chapters) one.article.hidden = one !== chapter;
  if (picker) picker.selectedIndex = chapters.indexOf(chapter);
  drawDetails();
  drawChapter(chapter, address);
  drawNav();
  fitPage();
}

// The scroll position at which a section starts just below the header. The first starts at the top of the page.
const topOf = (section) => (section === chapter.sections[0] ? 0 : Math.round(section.getBoundingClientRect().top + scrollY - header.offsetHeight));

function scrollToPlace() {
  scrollTo(0, topOf(currentSection()) + (offset ?? 0));
  placedAt = scrollY;
}

function notePlace() {
  if (isPrinting || scrollY === placedAt) return;
  const section = chapter.sections.findLast((each) => topOf(each) <= scrollY + innerHeight / 4) ?? chapter.sections[0];
  [offset, placedAt] = [scrollY - topOf(section), null];
  address = addressWith({ section: section.dataset.title });
  rewriteSoon();
  drawNav();
}

picker?.addEventListener("change", () => {
  const next = chapters[picker.selectedIndex];
  const section = next.sections.find((each) => each.dataset.title === address.get("section"));
  go(addressWith({ dataset: next.name, section: section?.dataset.title }, ""), section ? offset : null);
  scrollToPlace();
});
addEventListener("scroll", notePlace);
addEventListener("toggle", noteDetails, true);
history.scrollRestoration = "manual";
cueScrolling(nav);
drawPage();
scrollToPlace();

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
