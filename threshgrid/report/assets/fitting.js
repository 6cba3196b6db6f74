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
