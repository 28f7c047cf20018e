// Edits that need the corpus: an example that is moved to another topic, and a topic to be split.
// The page only notes them, and `topicscan learn --edits` carries them out.

const canSplit = data.learner === "themes";
const canMove = canSplit && data.idsAreOfInput && !data.hasMentions; // An id names no one sentence.

const movedTo = (id) => journal.edits.moves.find(([each]) => each === id)?.[1];
const isMarked = ({ parts }) => parts.some((part) => journal.edits.split.includes(part));
const markedTopics = () => byShare.filter(isMarked);
const needsLearning = () => journal.edits.moves.length + markedTopics().length > 0;

// With no topic, the row goes back to where the model has it.
function moveExample(id, topic) {
  const label = topic == null ? `Left ${id} where it was` : `Moved ${id} to ${quoted(topics[topic].name)}`;
  edit(label, (edits) => {
    const others = edits.moves.filter(([each]) => each !== id);
    return { ...edits, moves: topic == null ? others : [...others, [id, topic]] };
  });
}

function toggleMark(topic) {
  const label = `${isMarked(topic) ? "Unmarked" : "Marked"} ${quoted(topic.name)} for splitting`;
  edit(label, (edits) => {
    const others = edits.split.filter((part) => !topic.parts.includes(part));
    return { ...edits, split: isMarked(topic) ? others : ascending([...others, topic.topic]) };
  });
}

const markAction = (topic) => canSplit
  && action(isMarked(topic) ? "Do not split" : "Mark for splitting", () => toggleMark(topic), { id: "mark" });

function openMoveDialog(id, from) {
  const choices = el("div", { class: "choices" });
  const choice = (each) => el("button", { class: "choice", value: each.topic, onclick: () => moveExample(id, each.topic) },
    el("span"), el("span", {}, `${each.topic} · `, nameOf(each.topic), el("span", { class: "note" }, topWordsText(each.parts))));

  function showChoices(query) {
    const found = search(query)?.matches.map((match) => topics[match.topic]) ?? byShare;
    const [list, others] = [el("div"), found.filter((each) => each && each.topic !== from)];
    refill(choices, list, inLots(others, 20, list, choice), !others.length && note("No other topic matches."));
  }

  const dialog = el("dialog", { "aria-labelledby": "move-title", onclose: () => dialog.remove() },
    el("div", {},
      el("h2", { id: "move-title" }, "Move ", el("bdi", {}, id), " to…"),
      note("When you apply the edits, rows that are much like it follow.")),
    el("input", {
      type: "search", placeholder: "Find a word or a name", "aria-label": "Find a topic to move it to",
      oninput: (event) => showChoices(event.target.value),
    }),
    choices, actions(action("Cancel", () => dialog.close())));
  showChoices("");
  document.body.append(dialog);
  dialog.showModal();
}

function moveControl({ id }, topic) {
  if (!canMove || !id) return null;
  const to = movedTo(id);
  return to == null
    ? actions(action("Move to…", () => openMoveDialog(id, topic), { class: "action move", "aria-label": `Move ${id} to another topic` }))
    : actions(note("Moved to ", topicLink(to)), action("Move back", () => moveExample(id, null), { "aria-label": `Move ${id} back` }));
}

// For the list in the Edits tab.
function teachingRows() {
  const row = (tag, topic, detail, revert) => el("li", {},
    el("span", { class: "tag" }, tag), el("div", {}, topicLink(topic), note(detail)),
    action("Cancel", revert, { "aria-label": `Cancel: ${detail}` }));
  return [
    markedTopics().map((each) => row("To split", each.topic, `Topic ${each.topic} will be opened into parts`, () => toggleMark(each))),
    journal.edits.moves.map(([id, to]) => row("Moved", to, `The row ${id} will go here`, () => moveExample(id, null))),
  ];
}
