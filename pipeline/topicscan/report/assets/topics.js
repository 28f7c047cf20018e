// The main view: the list, and beside it the chosen topic or group.

function takenNameNote(topic) {
  const other = namesakeOf(topic);
  return other && el("div", { class: "warning" },
    el("p", {}, `Topic ${other.topic} has the name ${quoted(other.name)}, so this one is called ${quoted(topic.name)}.`),
    action("Merge the two", () => mergeTopics([other, topic])));
}

// A text area, since a long name must wrap. An unseen copy of the text gives it its height.
function nameField(topic) {
  if (hasClasses || topic.shownAs == null) return el("p", { class: "name", dir: "auto" }, topic.name);
  const taken = el("div", { role: "status" }, takenNameNote(topic));
  let visit = null; // What is typed in one visit to the field is one step to undo.
  function write(text) {
    visit ??= { before: topic.name };
    holder.dataset.text = text;
    rename(topic.topic, text, visit);
    refill(taken, takenNameNote(topic));
  }
  function onkeydown(event) {
    if (!["Enter", "Escape"].includes(event.key) || event.isComposing) return;
    event.preventDefault();
    if (event.key === "Escape" && visit) write(visit.before);
    backToList();
  }
  function onblur() {
    visit = null;
    field.value = holder.dataset.text = topic.name;
  }
  const field = el("textarea", {
    id: "name", rows: 1, maxlength: LONGEST_NAME, dir: "auto", spellcheck: false,
    "aria-label": `The name of topic ${topic.topic}`, oninput: () => write(field.value), onkeydown, onblur,
  }, topic.name);
  const holder = el("div", { class: "name growing", "data-text": topic.name }, field);
  return [holder, taken];
}

function topicActions(topic) {
  if (topic.shownAs == null) return actions(action("Restore", () => restoreTopic(topic), { id: "drop" }));
  return actions(
    action("Rename", () => byId("name").select(), { id: "rename" }),
    byShare.length > 1 && action("Merge with…", () => openMergeDialog(topic), { id: "merge" }),
    topic.parts.length > 1 && action("Split", () => splitTopic(topic), { id: "split" }),
    markAction(topic),
    action("Drop", () => dropTopic(topic), { id: "drop" }));
}

function mergedParts(topic) {
  const inForce = namesInForce(journal.edits);
  const list = el("ul", { class: "parts" });
  const more = inLots(topic.parts, 12, list, (part) => el("li", {},
    el("span", {}, `${part} · `, el("bdi", {}, inForce.get(`${part}`) || data.topics[part].name)),
    el("button", { "aria-label": `Take topic ${part} out`, onclick: () => takeOut(topic, part) }, "×")));
  return el("div", { class: "wide" }, note("Merged from these topics. × takes one out."), list, more);
}

function topicFacts(topic) {
  if (hasClasses) {
    const documents = data.labelsWereGiven === false ? "documents found for it" : "labelled documents";
    return [...sizeFigures(topic.share), [documents, whole(topic.documents)]];
  }
  const nearest = topics[topic.nearest_topic]?.shownAs;
  const group = topic.shownAs != null && groupOf(topic);
  return [
    ...sizeFigures(topic.share),
    topic.npmi != null && ["coherence", decimal(topic.npmi)],
    topic.exclusivity != null && ["exclusivity", decimal(topic.exclusivity)],
    nearest != null && ["most like", topicLink(nearest)],
    group?.members?.length > 1 && ["its group", groupLink(group)],
  ];
}

function topicHeading(topic) {
  const title = hasClasses ? "Class" : `Topic ${topic.topic}${topic.shownAs == null ? ", which you dropped" : ""}`;
  const warnings = topic.warnings.map((kind, at) => el("p", { class: "warning wide" },
    el("b", {}, `${capital(warningOf(kind).name)}. `), topic.reasons?.[at], " ", warningOf(kind).advice));
  return el("section", { class: "card heading" },
    el("div", { class: "naming" }, el("h2", { id: "topic-heading", class: "note" }, title), nameField(topic)),
    !hasClasses && topicActions(topic),
    el("dl", { class: "figures" }, figures(topicFacts(topic))),
    topic.parts.length > 1 && topic.shownAs != null && mergedParts(topic),
    estimatesNote("wide"),
    warnings);
}

// The map stays as it is, since it may have a thousand tiles.
function showTopic() {
  const group = groups[state.group];
  const chosen = group ?? topics[state.topic];
  const [heading, middle, below] = byId("topic").children;
  heading.replaceWith(group ? groupHeading(group) : topicHeading(chosen));
  middle.firstChild.replaceWith(group ? membersCard(group) : wordsCard(chosen));
  refill(below, examplesCard(chosen), !group && chosen.shownAs != null && pair(topicScoreCard(chosen.topic), topicTrendCards(chosen.topic)));
  markChosenTiles();
  showChosenRow();
}

// On a narrow screen the topic is under the list, and on a wide one it may have scrolled away.
function revealTopic() {
  const { top } = byId("topic").getBoundingClientRect();
  if (top < 0 || top > innerHeight - 150) byId("topic").scrollIntoView();
}

const backToList = () => (listStop() ?? byId("search")).focus();

function topicsView() {
  const onkeydown = (event) => event.key === "Escape" && !event.isComposing && backToList();
  return el("div", { class: "explorer" }, finder(),
    el("div", { id: "topic", class: "stack", onkeydown },
      el("div"), pair(el("div"), mapCard()), el("div", { class: "stack" })));
}
