// The address holds all that the reader has chosen. A control changes the address, and the page is drawn from it.
// The history entry adds `offset`: how far the reader has scrolled past the top of the address's section.

// Browsers refuse to rewrite the address over 100 times in 10 seconds. So after a burst, rewrites are spaced.
const [BURST, WRITE_MILLISECONDS] = [25, 150];

const readAddress = () => new URLSearchParams(location.hash.slice(1));
let address = readAddress();
let offset = history.state?.offset ?? null;
let lastAdjusted = null;
let [spentUntil, timer, isUnwritten] = [0, null, false];

function write(method) {
  history[method]({ offset }, "", `#${address}`);
  isUnwritten = false;
}

// Rewrites the present history entry: at once if the allowance lasts, or else a moment later.
function rewriteSoon() {
  isUnwritten = true;
  clearTimeout(timer);
  const now = performance.now();
  if (spentUntil - now < BURST * WRITE_MILLISECONDS) {
    spentUntil = Math.max(spentUntil, now) + WRITE_MILLISECONDS;
    write("replaceState");
  } else timer = setTimeout(() => isUnwritten && rewriteSoon(), WRITE_MILLISECONDS);
}

// A copy of the address with these settings. One that is null is removed.
function addressWith(settings, from = address) {
  const next = new URLSearchParams(from);
  for (const [key, value] of Object.entries(settings)) value == null ? next.delete(key) : next.set(key, value);
  return next;
}

// Goes to another address, as a step that Back undoes.
function go(next, nextOffset = offset) {
  if (isUnwritten) write("replaceState");
  const isNew = `${next}` !== `${address}` || nextOffset !== offset;
  [address, offset, lastAdjusted] = [next, nextOffset, null];
  if (isNew) write("pushState");
  drawPage();
}

const choose = (key, value) => go(addressWith({ [key]: value }));

// Changes the address without a step.
function amend(settings) {
  address = addressWith(settings);
  rewriteSoon();
  drawPage();
}

// For typing and dragging: a run of changes to one setting is one step.
function adjust(key, value) {
  if (key === lastAdjusted) amend({ [key]: value });
  else choose(key, value);
  lastAdjusted = key;
}

// A view is a function that draws a part of the page from an address. This one draws only when the settings
// whose keys start with the prefix have changed, and gives them to `draw` without the prefix.
function viewOf(prefix, draw) {
  let drawn = null;
  return (settings) => {
    const own = [...settings].filter(([key]) => key.startsWith(prefix)).map(([key, value]) => [key.slice(prefix.length), value]);
    if (JSON.stringify(own) !== drawn) draw(new Map(own));
    drawn = JSON.stringify(own);
  };
}

// Back, Forward, or an address that the reader has typed.
addEventListener("popstate", () => {
  [address, offset, lastAdjusted, isUnwritten] = [readAddress(), history.state?.offset ?? null, null, false];
  drawPage();
  scrollToPlace();
});
