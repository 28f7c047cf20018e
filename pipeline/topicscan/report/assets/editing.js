// What the user can do to the topics, and what the page says about it.

const MESSAGE_SECONDS = 10;
let messageTimer;

function hideMessage() {
  clearTimeout(messageTimer);
  if (byId("message").firstChild) keepingFocus(() => refill(byId("message")));
}

// A refusal stays until it is closed.
function say(text, { offersUndo = false, isRefusal = false } = {}) {
  hideMessage();
  refill(byId("message"), el("div", { class: isRefusal ? "refusal" : "" },
    el("p", {}, text), offersUndo && action("Undo", undo), action("Close", hideMessage)));
  if (!isRefusal) messageTimer = setTimeout(hideMessage, 1000 * MESSAGE_SECONDS);
}

const refuse = (text) => say(text, { isRefusal: true });

// What the user acted on may be out of date, if a frozen tab missed the news from another.
function wasStale() {
  if (!readJournal()) return false;
  redraw();
  refuse("Another tab has changed the edits, and this page now shows them. Please try again.");
  return true;
}

// An edit puts another topic's button under the pointer and the focus, where the rest of a double
// click, or a key that is held down, would press it too.
let hasJustEdited = false;

function ignoreRepeats(event) {
  const isRepeat = event.type === "click" ? event.detail > 1 : event.repeat && event.key === "Enter";
  hasJustEdited &&= isRepeat;
  if (!hasJustEdited) return;
  event.preventDefault();
  event.stopPropagation();
}

function edit(label, change, place = {}) {
  if (wasStale()) return;
  hasJustEdited = true;
  record(label, change(journal.edits));
  Object.assign(state, place);
  redraw();
  say(`${label}.`, { offersUndo: true });
}

function retrace(from, to, word) {
  if (wasStale()) return;
  const label = takeStep(from, to);
  if (label == null) return;
  redraw();
  say(`${word}: ${label}.`);
}

const undo = () => retrace("undo", "redo", "Undone");
const redo = () => retrace("redo", "undo", "Redone");

// This runs at every key, so it writes only the names that changed.
function rename(number, text, step) {
  if (wasStale()) return;
  hideMessage(); // Its Undo was about an earlier step.
  record(`Renamed topic ${number}`, withName(journal.edits, topics[number].parts, tidyName(text)), step);
  for (const node of document.querySelectorAll("[data-name-of]")) {
    setText(node, topics[node.dataset.nameOf].name);
  }
  labelTile(number);
  showEditState();
}

const partsOf = (members) => members.flatMap((topic) => topic.parts);

// Whether a person chose its name, in this page or before the report was made.
function hasOwnName({ name, parts }) {
  const part = parts.find((each) => data.topics[each].name === name);
  if (part != null) return data.namedTopics.includes(part);
  return parts.length === 1 || !groups.some((group) => group.name === name);
}

// A name that a person chose goes before the group's or the model's, and then the larger topic's.
function nameForMerge(members, groupName = null) {
  const [first] = [...members].sort((a, b) => hasOwnName(b) - hasOwnName(a) || b.share - a.share);
  if (groupName && !hasOwnName(first)) return groupName;
  return (members.includes(namesakeOf(first)) ? namesakeOf(first) : first).name;
}

function mergeTopics(members, groupName = null) {
  const [parts, name] = [partsOf(members), nameForMerge(members, groupName)];
  edit(`Merged ${members.length} topics into ${quoted(name)}`,
    (edits) => withMerge(edits, parts, name), { topic: Math.min(...parts), group: null });
}

function mergeGroups() {
  const open = shownGroups().filter((group) => group.members.length > 1);
  edit(`Merged the topics of ${counted(open.length, "group")}`, (edits) =>
    open.reduce((done, { parts, members, name }) => withMerge(done, parts, nameForMerge(members, name)), edits));
}

function splitTopic({ name, parts }) {
  edit(`Split ${quoted(name)} into its ${parts.length} topics`, (edits) => withSplit(edits, parts));
}

function takeOut({ name, parts }, part) {
  const rest = parts.filter((each) => each !== part);
  const kept = name === askedName(namesInForce(journal.edits), [part]) || name === data.topics[part].name ? "" : name;
  edit(`Took topic ${part} out of ${quoted(name)}`,
    (edits) => (rest.length > 1 ? withMerge(edits, rest, kept) : withSplit(edits, parts)),
    { topic: rest[0] });
}

function dropTopic(topic) {
  if (byShare.length === 1) {
    refuse("This is the last topic, and a model needs at least one.");
    return;
  }
  edit(`Dropped ${quoted(topic.name)}`, (edits) => withDrop(edits, topic.parts),
    { topic: neighbourInList(topic), group: null });
}

function restoreTopic({ parts, name }) {
  edit(`Restored ${quoted(name)}`, (edits) => withRestored(edits, parts));
}

function resetName({ topic, parts }) {
  edit(`Gave topic ${topic} the model's name again`, (edits) => withName(edits, parts, ""));
}

// A page is never told whether a download was allowed, so it does not claim that one was saved.
function saveEdits() {
  if (readJournal()) redraw();
  download(EDITS_FILE, editsText(journal.edits), "application/json");
  go({ tab: "edits" });
  say(`Your browser was asked to download ${EDITS_FILE}. Check that it arrived.`);
}

// The edits that a file is known to hold, since they were read from one.
let loadedText = null;

async function loadEdits(file) {
  try {
    const loaded = await readEditsFile(file);
    readJournal();
    edit(`Loaded ${file.name}${editCount() ? " in place of the earlier edits" : ""}`, () => loaded);
    loadedText = editsText(journal.edits);
  } catch (error) {
    if (!(error instanceof BadEditsFile)) throw error;
    refuse(`${file.name} was not loaded: ${error.message}. Your edits are as they were.`);
  }
}

const wouldLoseEdits = () =>
  !keeping.works && editCount() > 0 && editsText(journal.edits) !== loadedText;

function startEditing() {
  readJournal();
  function catchUp() {
    if (!readJournal()) return;
    hideMessage();
    redraw();
  }
  for (const kind of ["click", "keydown"]) addEventListener(kind, ignoreRepeats, { capture: true });
  addEventListener("storage", catchUp);
  addEventListener("focus", catchUp);
  addEventListener("beforeunload", (event) => wouldLoseEdits() && event.preventDefault());
  addEventListener("keydown", (event) => {
    const isTyping = event.target.closest?.("textarea, [type=search], dialog");
    if (isTyping || !(event.ctrlKey || event.metaKey) || event.key.toLowerCase() !== "z") return;
    event.preventDefault();
    (event.shiftKey ? redo : undo)();
  });
}
