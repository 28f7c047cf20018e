// The tab, the topic and the choices of the trends are in the page's address, so that Back and links work.

function addressOf({ tab, topic, group }) {
  const chosen = group != null ? { group } : topic != null ? { topic } : {};
  const { stretches, among } = state;
  const compared = stretches && { before: stretches.before.join("-"), after: stretches.after.join("-") };
  return `#${new URLSearchParams({ tab, ...chosen, ...compared, ...(among > 0 && { among }) })}`;
}

// An address may be mistyped, or be meant for another model.
function placeInAddress() {
  const asked = new URLSearchParams(location.hash.slice(1));
  const number = (key, count) =>
    (/^\d+$/.test(asked.get(key)) && +asked.get(key) < count ? +asked.get(key) : null);
  const [before, after] = ["before", "after"].map((key) => /^(\d+)-(\d+)$/.exec(asked.get(key))?.slice(1).map(Number));
  const isStretch = (each) => each && each[0] <= each[1] && each[1] < trendTimeline?.inTime;
  return {
    stretches: isStretch(before) && isStretch(after) ? { before, after } : null,
    among: number("among", trendSubsets.length) ?? 0,
    tab: VIEWS.has(asked.get("tab")) ? asked.get("tab") : nouns,
    topic: number("topic", topics.length),
    group: number("group", groups.length),
  };
}

function writeAddress(replaces) {
  const address = addressOf(state);
  try {
    if (address !== location.hash) history[replaces ? "replaceState" : "pushState"](null, "", address);
  } catch {
    // A sandboxed frame has no history, and Safari refuses many changes in a row.
  }
  showTitle();
}

// Steps with the arrow keys replace each other, or Back would have to retrace them all.
function go(place, { replaces = false } = {}) {
  hideMessage();
  showPlace(place);
  writeAddress(replaces);
}

function linkTo(place, kind, ...children) {
  function onclick(event) {
    if (hasModifier(event) || event.shiftKey) return; // The browser opens it elsewhere.
    event.preventDefault();
    go(place);
    focusOnView();
  }
  return el("a", { class: kind, href: addressOf(place), onclick }, children);
}
