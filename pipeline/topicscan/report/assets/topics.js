// The main view: the list of topics with its search, and the chosen topic.

const MOST_WORDS_MATCHED = 200;
const folded = (text) => text.normalize("NFKC").toLowerCase();
const searchable = words.texts.map(folded);

function matchingWords(query) {
  const numbers = [...searchable.keys()];
  const exact = numbers.filter((word) => searchable[word] === query);
  const starts = (word) => ` ${searchable[word]}`.includes(` ${query}`);
  return exact.length ? exact : numbers.filter(starts).slice(0, MOST_WORDS_MATCHED);
}

// The topics that match, best first, each with its reason. Null if nothing is asked.
function search(text) {
  const query = folded(text.trim());
  if (!query) return null;
  const matches = new Map();
  const add = (topic, reason) => matches.has(topic) || matches.set(topic, reason);
  if (!hasClasses && /^\d+$/.test(query) && topics[+query]) add(+query, "");
  const found = matchingWords(query);
  for (const word of found) {
    const main = words.mainTopics[word];
    for (let at = 0; at < main.length; at += 2) {
      add(main[at], `has ${main[at + 1] || "under 1"}% of the uses of “${words.texts[word]}”`);
    }
  }
  const wanted = new Set(found);
  for (const { topic, name } of byShare) {
    const word = words.byTopic[topic][0].find((each) => wanted.has(each));
    if (word != null) add(topic, `has “${words.texts[word]}” among its top words`);
    if (folded(name).includes(query)) add(topic, "");
  }
  return matches;
}

function topicRow(number, reason) {
  const { name, share, warnings } = topics[number];
  const onclick = () => openTopic(number);
  return el("li", {}, el("button",
    { class: "topic-row", "data-topic": number, "aria-current": number === state.topic, onclick },
    el("span", { class: "note number" }, number),
    el("span", { class: "named" }, clipped(name), warnings.map(badge)),
    el("span", { class: "note number" }, percent(share)),
    bar(share / byShare[0].share, 0, familyColour(number, 55)),
    reason && el("span", { class: "note match clip" }, reason)));
}

function listTopics() {
  const matches = search(state.query);
  const rows = matches ? [...matches] : byShare.map(({ topic }) => [topic]);
  byId("topic-list").replaceChildren(...rows.map((row) => topicRow(...row)));
  byId("list-note").textContent =
    !matches ? `By share of the ${hasClasses ? "labels" : "words"}`
    : matches.size ? `${counted(matches.size, noun, nouns)} found`
    : `Not in a name, nor among the ${whole(words.texts.length)} words in this report`;
}

function findWord(query) {
  state.query = byId("search").value = query;
  listTopics();
  byId("topic-list").scrollTop = 0;
  redrawMap();
}

function wordBars(number) {
  const [numbers, shares] = words.byTopic[number];
  const rows = numbers
    .map((word, at) => ({ word, share: shares[at], overall: words.overall[word] }))
    .map((row) => ({
      ...row, relevance: Math.log(row.share) - (1 - state.lambda) * Math.log(row.overall),
    }))
    .sort((a, b) => b.relevance - a.relevance)
    .slice(0, words.shown);
  const size = words.sizes[number];
  const longest = largest(rows.map((row) => row.overall));
  return rows.flatMap(({ word, share, overall }) => {
    const text = words.texts[word];
    return [
      el("button", { class: "clip word", title: `Find “${text}”`, onclick: () => findWord(text) }, text),
      bar(share * size / longest, overall / longest),
      el("span", { class: "note number", title: `Of the ${noun}'s words` }, percent(share)),
    ];
  });
}

function wordsCard(number) {
  const bars = el("div", { class: "bars", id: "words" }, wordBars(number));
  const shown = el("output", { class: "number" }, `λ = ${state.lambda.toFixed(1)}`);
  function oninput(event) {
    state.lambda = +event.target.value;
    shown.textContent = `λ = ${state.lambda.toFixed(1)}`;
    bars.replaceChildren(...wordBars(number));
  }
  const slider = el("input", {
    type: "range", min: 0, max: 1, step: 0.1, value: state.lambda, "aria-label": "Relevance", oninput,
  });
  return card("Top words", `Blue is a word's use in this ${noun}, and grey its use in all ${nouns}.`,
    el("div", { class: "slider note" }, "Distinctive", slider, "Frequent", shown), bars);
}

function nameField(topic) {
  if (hasClasses) return el("p", { class: "name" }, topic.name);
  const oninput = (event) => rename(topic, event.target.value);
  return el("input", {
    id: "name", class: "name", value: topic.name, maxlength: 500, dir: "auto", spellcheck: false,
    "aria-label": "The topic's name", oninput,
  });
}

function heading(topic) {
  const facts = hasClasses
    ? [["of the labels", percent(topic.share)], ["labelled documents", whole(topic.documents)]]
    : [
      ["of the words", percent(topic.share)],
      topic.npmi != null && ["coherence", decimal(topic.npmi), MEASURES.npmi[1]],
      ["exclusivity", decimal(topic.exclusivity), MEASURES.exclusivity[1]],
      topic.nearest_topic != null && ["most like", topicLink(topic.nearest_topic)],
    ];
  return el("section", { class: "card heading" },
    el("div", {},
      note(hasClasses ? "Class" : `Topic ${topic.topic} · click the name to change it`),
      nameField(topic)),
    el("dl", { class: "figures" }, figures(facts)),
    topic.warnings.map((kind) =>
      el("p", { class: "warning" }, el("b", {}, `${capital(WARNINGS[kind][0])}. `), WARNINGS[kind][1])));
}

function showTopic() {
  const number = state.topic;
  byId("topic").replaceChildren(...present([
    heading(topics[number]),
    pair(wordsCard(number), mapCard()),
    examplesCard(number),
    pair(corpus?.periods && periodsCard(number), corpus?.categories && categoriesCard(number)),
  ]));
  const list = byId("topic-list");
  list.querySelector('[aria-current="true"]')?.setAttribute("aria-current", false);
  const row = list.querySelector(`[data-topic="${number}"]`);
  row?.setAttribute("aria-current", true);
  const place = row ? row.offsetTop - list.scrollTop : 0;
  if (place < 0 || place > list.clientHeight - 20) list.scrollTop += place - list.clientHeight / 3;
}

function topicsView() {
  const field = el("input", {
    id: "search", type: "search", value: state.query, placeholder: "Find a word or a name",
    "aria-label": "Find a word or a name", oninput: (event) => findWord(event.target.value),
  });
  return el("div", { class: "explorer" },
    el("aside", { class: "card finder" },
      field,
      el("p", { id: "list-note", class: "note", role: "status" }),
      el("ul", { id: "topic-list" })),
    el("div", { id: "topic", class: "stack" }));
}
