// The list of topics, flat or in groups, with its search. It is one stop for Tab.

const ROWS_IN_A_LOT = 40;

// A row is { topic } or { group }. Only the first `drawn` rows are in the page.
const listing = { rows: [], drawn: 0, found: null, isGrouped: true, open: new Set() };

const hasGroups = () => groups.some((group) => group.members.length > 1);
const showsGroups = () => listing.isGrouped && hasGroups();
const isChosenRow = ({ topic, group }) =>
  (state.group != null ? group === state.group : topic === state.topic);
const listStop = () => byId("topic-list")?.querySelector('[tabindex="0"]');

function rowsToList() {
  if (listing.found) return listing.found.matches;
  if (!showsGroups()) return byShare.map(({ topic }) => ({ topic }));
  return shownGroups().flatMap(({ group, members }) => {
    if (members.length === 1) return [{ topic: members[0].topic }];
    const inner = listing.open.has(group) ? members.map(({ topic }) => ({ topic, within: group })) : [];
    return [{ group, opens: true }, ...inner];
  });
}

// The topic to show when this one is dropped. A search's results come first, since they are on show.
function neighbourInList(topic) {
  const found = listing.found?.matches.map((match) => topics[match.topic]).filter(Boolean) ?? [];
  const family = [found, showsGroups() ? groupOf(topic).members : [], byShare]
    .find((each) => each.some((other) => other !== topic));
  const at = family.indexOf(topic);
  return (family[at + 1] ?? family[at - 1]).topic;
}

function listRow(row, longest) {
  const isGroup = row.group != null;
  const { name, share, parts, members, warnings } = isGroup ? groups[row.group] : topics[row.topic];
  const isOpen = listing.open.has(row.group);
  const detail = reasonFor(row.held ?? []) || topWordsText(parts, isGroup ? 4 : 5);
  return el("li", {
    class: isGroup ? "group-row" : "topic-row", role: "treeitem", tabindex: -1,
    "data-topic": row.topic, "data-group": row.group, "aria-selected": false,
    "aria-level": row.within == null ? 1 : 2, "aria-expanded": row.opens && isOpen,
  },
  isGroup ? el("span", { class: row.opens ? "twist" : "" }) : el("span", { class: "note number" }, row.topic),
  el("span", { class: "named" }, isGroup ? el("bdi", {}, name) : nameOf(row.topic), " ",
    isGroup ? el("span", { class: "tag" }, counted(members.length, "topic"))
    : [parts.length > 1 && el("span", { class: "tag merged" }, `${parts.length} merged`), warnings.map(badge)]),
  sizeCells(share),
  el("span", { class: "note match", dir: "auto" }, detail),
  bar(share / longest, 0, familyColour(isGroup ? members[0].topic : row.topic, 48)));
}

function drawRowsTo(count) {
  const shareOf = ({ topic, group }) => (group != null ? groups[group] : topics[topic]).share;
  const longest = largest(listing.rows.map(shareOf)) || 1;
  const fresh = listing.rows.slice(listing.drawn, count);
  byId("topic-list").append(...fresh.map((row) => listRow(row, longest)));
  listing.drawn += fresh.length;
}

// Search results are drawn from the top, wherever the chosen topic is among them.
function markChosenRow(scrolls) {
  const list = byId("topic-list");
  const at = listing.rows.findIndex(isChosenRow);
  if (scrolls && at >= listing.drawn - 1) drawRowsTo(at + ROWS_IN_A_LOT);
  list.querySelector('[aria-selected="true"]')?.setAttribute("aria-selected", false);
  listStop()?.setAttribute("tabindex", -1);
  const row = list.children[at];
  row?.setAttribute("aria-selected", true);
  (row ?? list.firstChild)?.setAttribute("tabindex", 0);
  if (!row || !scrolls) return;
  const below = row.offsetTop + row.offsetHeight - list.clientHeight;
  list.scrollTop = Math.min(row.offsetTop, Math.max(list.scrollTop, below));
}

function sizesExplained() {
  const which = hasMentions ? "Documents that mention each topic" : "Documents";
  if (corpus) return `${which}, and their share of all ${counted(corpus.rows, "row")}.`;
  if (census) return `${which} in the model's sample of ${counted(census.rows, "row")}, and their share of it.`;
  return `By share of ${sharesAreOf}, not of documents. To count those, give topicscan report a corpus.`;
}

// What the list lacks to make up all the rows.
function restOfRows() {
  const dropped = droppedTopics();
  const { unsure = 0, dropped: gone = 0 } = corpus ?? {};
  const causes = [[unsure, "unsure"], [gone, "of dropped topics"], [withoutTopic - unsure - gone, "empty, too long or with no known word"]]
    .filter(([count]) => corpus && count > 0).map(([count, cause]) => `${whole(count)} ${cause}`);
  return [
    dropped.length > 0 && el("div", { id: "dropped-topics", class: "rest" },
      el("span", {}, linkTo({ tab: "edits" }, "link", counted(dropped.length, "dropped topic"))),
      sizeCells(total(dropped.map((topic) => topic.share)))),
    census && el("div", { id: "no-topic", class: "rest" },
      el("span", {}, `No ${noun}`), sizeCells(withoutTopic / (census.rows || 1), ""), causes.length > 0 && note(causes.join(" · "))),
  ];
}

function listNote() {
  if (!listing.found) return sizesExplained();
  const { matches, remarks } = listing.found;
  const count = matches.filter((match) => match.topic != null).length;
  const lead = count || !matches.length ? `${count ? counted(count, noun, nouns) : `No ${noun}`} found.` : "";
  return [lead, ...remarks].join(" ").trim();
}

function listTopics() {
  const list = byId("topic-list");
  const scrolled = list.scrollTop;
  const count = Math.max(ROWS_IN_A_LOT, scrolled ? listing.drawn : 0);
  Object.assign(listing, { found: search(state.query), drawn: 0 });
  listing.rows = rowsToList();
  refill(list);
  drawRowsTo(count);
  list.scrollTop = scrolled;
  markChosenRow(false);
  setText(byId("list-note"), listNote());
}

function findText(query) {
  state.query = query;
  byId("topic-list").scrollTop = 0;
  listTopics();
  markFoundTiles();
}

// A topic that is chosen from elsewhere must come into sight, so its group opens.
function showChosenRow() {
  const group = state.group == null && showsGroups() && groupOf(topics[state.topic]);
  if (group && !listing.open.has(group.group)) {
    listing.open.add(group.group);
    listTopics();
  }
  markChosenRow(true);
}

function setGroupOpen(group, isOpen) {
  listing.open[isOpen ? "add" : "delete"](group);
  keepingFocus(listTopics);
}

function chooseRow({ topic, group }, options) {
  go(group != null ? { group } : { topic, group: null }, options);
  listStop().focus({ preventScroll: true });
}

function rowAt(node) {
  const at = [...byId("topic-list").children].indexOf(node.closest("[role=treeitem]"));
  return [listing.rows[at], at];
}

function onListClick(event) {
  const [row] = rowAt(event.target);
  if (!row) return;
  const closes = listing.open.has(row.group) && (isChosenRow(row) || event.target.matches(".twist"));
  chooseRow(row);
  if (row.opens) setGroupOpen(row.group, !closes);
  else revealTopic();
}

// The list may reach below the window, so it is not enough to scroll within it.
const revealFocusedRow = () => document.activeElement.closest("[role=treeitem]")?.scrollIntoView({ block: "nearest" });

function onListKey(event) {
  const [row, at] = rowAt(event.target);
  if (!row || hasModifier(event)) return;
  const { key } = event;
  const step = (next) => chooseRow(next, { replaces: true });
  const place = placeAfter(key, at, listing.rows.length);
  if (key === "ArrowUp" && at === 0) byId("search").focus();
  else if (place != null) step(listing.rows[place]);
  else if (key === "ArrowRight" && row.opens) {
    if (listing.open.has(row.group)) step(listing.rows[at + 1]);
    else setGroupOpen(row.group, true);
  } else if (key === "ArrowLeft" && row.opens) setGroupOpen(row.group, false);
  else if (key === "ArrowLeft" && row.within != null) step({ group: row.within });
  else if (["Enter", " ", "F2"].includes(key)) {
    chooseRow(row);
    if (key === "F2") byId("name")?.select();
    else focusOnView();
  } else return;
  event.preventDefault();
  revealFocusedRow();
}

function onSearchKey(event) {
  if (!["ArrowDown", "Enter"].includes(event.key) || event.isComposing || !listing.rows.length) return;
  event.preventDefault();
  if (listing.found) chooseRow(listing.rows[0]);
  else listStop().focus();
  revealFocusedRow();
}

function levelSwitch() {
  const option = (id, label, isGrouped) => el("button", {
    id,
    "aria-pressed": listing.isGrouped === isGrouped,
    onclick() {
      listing.isGrouped = isGrouped;
      redraw();
    },
  }, label);
  return el("div", { class: "switch", role: "group", "aria-label": "Show the list as" },
    option("as-groups", counted(shownGroups().length, "group"), true),
    option("as-topics", counted(byShare.length, "topic"), false));
}

function finder() {
  function onscroll({ target: list }) {
    if (list.scrollTop + 2 * list.clientHeight > list.scrollHeight) drawRowsTo(listing.drawn + ROWS_IN_A_LOT);
  }
  return el("aside", { class: "card finder" },
    el("input", {
      id: "search", type: "search", value: state.query, placeholder: "Find a word or a name",
      "aria-label": "Find a word or a name", autocomplete: "off",
      oninput: (event) => findText(event.target.value), onkeydown: onSearchKey,
    }),
    hasGroups() && levelSwitch(),
    el("p", { id: "list-note", class: "note", role: "status" }),
    el("ul", {
      id: "topic-list", role: "tree", "aria-label": capital(nouns), "aria-describedby": "list-keys",
      tabindex: -1, // Or Firefox makes a stop for Tab of it, as of anything that scrolls.
      onclick: onListClick, onkeydown: onListKey, onscroll,
    }),
    restOfRows(),
    showsGroups() && action("Merge each group into one topic", mergeGroups, { id: "merge-groups" }),
    el("p", { id: "list-keys", class: "note" },
      `Arrows move · Enter opens${hasClasses ? "" : " · F2 renames"} · Esc returns`));
}
