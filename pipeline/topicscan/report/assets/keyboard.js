// Where the focus goes, and the arrow keys.

function focusOn(node, options = {}) {
  if (!node) return;
  if (node.tabIndex < 0) node.tabIndex = -1;
  node.focus(options);
}

const focusOnView = (options) =>
  focusOn(byId("topic-heading") ?? byId("view").querySelector("h2"), options);

// If drawing removes what had the focus, it goes to its successor, or else to the top of the view.
function keepingFocus(draw) {
  const before = document.activeElement;
  const wasInList = before.matches("[role=treeitem]");
  draw();
  if (before.isConnected) return;
  const successor = wasInList ? listStop() : before.id && byId(before.id);
  if (successor) successor.focus({ preventScroll: true });
  else focusOnView({ preventScroll: true });
}

const hasModifier = (event) => event.altKey || event.ctrlKey || event.metaKey;

// The place among `count` items to which a key leads from `at`, if it is a key that moves.
function placeAfter(key, at, count, [back, on] = ["ArrowUp", "ArrowDown"]) {
  const step = { [back]: -1, [on]: 1, PageUp: -10, PageDown: 10, Home: -count, End: count }[key];
  return step && Math.max(0, Math.min(count - 1, at + step));
}

// Makes a holder's buttons one stop for Tab, with arrow keys between them.
function withArrows(holder) {
  holder.addEventListener("keydown", (event) => {
    const buttons = [...holder.querySelectorAll("button")];
    const place = placeAfter(event.key, buttons.indexOf(event.target), buttons.length);
    if (place == null || hasModifier(event)) return;
    event.preventDefault();
    buttons.forEach((button, at) => (button.tabIndex = at === place ? 0 : -1));
    buttons[place].focus();
  });
  return holder;
}
