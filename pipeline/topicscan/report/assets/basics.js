// The data, the state, and the small parts that every view is built from.

const data = JSON.parse(document.getElementById("data").textContent);
const { corpus, words } = data;
const hasClasses = data.kind === "relevance";
const { hasMentions } = data; // A document then counts for each theme that it mentions.
const [noun, nouns] = hasClasses ? ["class", "classes"] : ["topic", "topics"];

// The rows that the shares are of: the corpus's, or else the sample's. Where there are none, the
// model's own shares stand, which are of its words or of its labels.
const census = corpus ?? data.sample;
const sharesAreOf = corpus ? "all rows" : census ? "the sample" : hasClasses ? "the labels" : "the words";
const withoutTopic = census ? census.rows - census.documents : 0;
if (census) for (const each of data.topics) each.share = census.counts[each.topic] / (census.rows || 1);

// `data.topics` stays as it is now, while these two follow the edits. A topic's `parts` are
// the model's numbers that it stands for. It is `partOf` itself or a merged topic, and is `shownAs`
// that, or as null if it is dropped.
const topics = data.topics.map((each) => ({ ...each, parts: [each.topic], partOf: each.topic, shownAs: each.topic }));
const byShare = [...topics].sort((a, b) => b.share - a.share);

// A group, if one is chosen, is on show in place of the topic. `stretches` and `among` are the
// reader's choices for all trends.
const state = { tab: nouns, topic: null, group: null, query: "", lambda: 0.6, stretches: null, among: 0 };

// Strings among the children become text nodes, so no text is ever read as markup.
function fill(node, properties, children) {
  for (const [key, value] of Object.entries(properties)) {
    if (key === "style") Object.assign(node.style, value);
    else if (key.startsWith("on")) node.addEventListener(key.slice(2), value);
    else if (value != null) node.setAttribute(key, value);
  }
  node.append(...present(children));
  return node;
}

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);
const el = (tag, properties = {}, ...children) =>
  fill(document.createElement(tag), properties, children);
const refill = (node, ...children) => node.replaceChildren(...present(children));
const byId = (id) => document.getElementById(id);
const largest = (values) => values.reduce((most, value) => Math.max(most, value ?? 0), 0);
const total = (values) => values.reduce((sum, value) => sum + value, 0);
const capital = (text) => text[0].toUpperCase() + text.slice(1);

const whole = (value) => Math.round(value).toLocaleString("en");
const decimal = (value) => (value == null ? "–" : value.toFixed(2));
const counted = (count, one, many = `${one}s`) => `${whole(count)} ${count === 1 ? one : many}`;
const inWords = (items) => new Intl.ListFormat("en-GB").format(items.map(String));
const quoted = (text) => `“${text}”`;

function percent(share) {
  if (share == null) return "–";
  if (share > 0 && share < 0.00005) return "<0.01%";
  return `${(100 * share).toFixed(share > 0 && share < 0.00995 ? 2 : 1)}%`;
}

const documentsIn = (share) => Math.round(share * census.rows);
const sizeInWords = (share) =>
  `${census ? `${about()}${counted(documentsIn(share), "document")}, or ` : ""}${percent(share)} of ${sharesAreOf}`;
const sizeFigures = (share) => [
  census && ["documents", documentCount(documentsIn(share))],
  [`of ${sharesAreOf}`, percent(share)],
];
const sizeCells = (share, sign = estimateSign()) => [
  census && el("b", { class: "number documents" }, sign, whole(documentsIn(share))),
  el("span", { class: "note number share" }, percent(share)),
];

function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

const note = (...children) => el("p", { class: "note" }, children);
const titleOf = (number) => (hasClasses ? "" : `${number} · `) + topics[number].name;
const action = (label, onclick, more = {}) =>
  el("button", { type: "button", class: "action", onclick, ...more }, label);
const actions = (...children) => el("div", { class: "actions" }, children);

function card(title, explanation, ...children) {
  const top = el("div", {}, el("h2", {}, title), explanation && note(explanation));
  return el("section", { class: "card" }, top, children);
}

function pair(...cards) {
  return present(cards).length > 0 && el("div", { class: "pair" }, cards);
}

function figures(rows) {
  return present(rows.map((row) => row && el("div", {}, el("dt", {}, row[0]), el("dd", {}, row[1]))));
}

const glossary = (rows) => el("dl", { class: "glossary" }, figures(rows));
const folded = (summary, ...children) => el("details", {}, el("summary", {}, summary), children);

// While a name is typed, only these nodes are written again.
const nameOf = (number) => el("bdi", { "data-name-of": number }, topics[number].name);

function topicLink(number, kind = "link") {
  const topic = topics[number].partOf;
  return linkTo({ tab: nouns, topic, group: null }, `${kind} clip`,
    !hasClasses && `${topic} · `, nameOf(topic));
}

function download(name, text, type) {
  el("a", { href: URL.createObjectURL(new Blob([text], { type })), download: name }).click();
}

function bar(share, behind = 0, colour = "") {
  const width = (part) => `${100 * Math.min(1, part)}%`;
  return el("span", { class: "track" },
    behind > 0 && el("span", { class: "behind", style: { width: width(behind) } }),
    el("span", { style: { width: width(share), background: colour } }));
}

// Thousands of charts or rows at once would make the page slow, so they come in lots.
function inLots(items, size, holder, build) {
  let shown = 0;
  const more = action("", () => {
    const before = holder.lastElementChild;
    add();
    // The keyboard goes on from the first new item, and the button may be gone.
    const first = before?.nextElementSibling;
    if (first) focusOn(first.querySelector("a, button, input") ?? first);
  });
  function add() {
    holder.append(...items.slice(shown, (shown += size)).map(build));
    more.textContent = `Show more (${whole(items.length - shown)} left)`;
    more.hidden = shown >= items.length;
  }
  add();
  return more;
}

function table(heads, items, cellsOf, kind = "") {
  const body = el("tbody");
  const more = inLots(items, 50, body, (item) => el("tr", {}, cellsOf(item)));
  const grid = el("table", { class: kind }, el("thead", {}, el("tr", {}, heads)), body);
  return [el("div", { class: "scroll" }, grid), more];
}

const head = (...children) => el("th", { scope: "col" }, children);
const numberHead = (...children) => el("th", { scope: "col", class: "number" }, children);
const cell = (...children) => el("td", {}, children);
const numberCell = (text) => el("td", { class: "number" }, text);
const clipped = (text) => el("span", { class: "clip", dir: "auto" }, text);
