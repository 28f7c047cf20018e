// What edits are, and what they make of the topics. Nothing here changes a set of edits in place.
//
// `merge` has lists of the model's numbers, and `drop` has numbers. A name is { of, was, name }:
// it is `of` some parts, and holds only while the model still calls them what it `was`. Names are no
// part of a model's id, so a later report with the same id may have newer names than the edits.

const NO_EDITS = { merge: [], drop: [], names: [] };
const LONGEST_NAME = 500;

const ascending = (numbers) => [...numbers].sort((a, b) => a - b);
const partsKey = (parts) => parts.join("+");
const modelName = (parts) => (parts.length === 1 ? data.topics[parts[0]].name : "");
const largestPart = (parts) =>
  parts.reduce((best, part) => (data.topics[part].share > data.topics[best].share ? part : best));
const tidyName = (text) => text.toWellFormed?.().replace(/\s+/g, " ").trim() ?? text.trim();

function namesInForce(edits) {
  const holds = ({ of, was }) => was === modelName(of);
  return new Map(edits.names.filter(holds).map(({ of, name }) => [partsKey(of), name]));
}

// An empty name means the model's own.
function withName(edits, parts, name) {
  const [key, was] = [partsKey(parts), modelName(parts)];
  const others = edits.names.filter((each) => partsKey(each.of) !== key || each.was !== was);
  return { ...edits, names: [...others, { of: parts, was, name: name === was ? "" : name }] };
}

const mergesWithout = (edits, parts) => edits.merge
  .map((list) => list.filter((part) => !parts.includes(part)))
  .filter((list) => list.length > 1);

function withMerge(edits, numbers, name) {
  const parts = ascending(numbers);
  const merge = [...mergesWithout(edits, parts), parts].sort((a, b) => a[0] - b[0]);
  return withName({ ...edits, merge }, parts, name);
}

const withSplit = (edits, parts) => ({ ...edits, merge: mergesWithout(edits, parts) });
const withDrop = (edits, parts) =>
  ({ ...withSplit(edits, parts), drop: ascending([...edits.drop, ...parts]) });
const withRestored = (edits, number) =>
  ({ ...edits, drop: edits.drop.filter((each) => each !== number) });

// Names that were typed in a report where the model called those topics something else.
function namesSetAside(edits) {
  const inForce = namesInForce(edits);
  const latest = new Map(edits.names.map((each) => [partsKey(each.of), each]));
  return [...latest.values()].filter(({ of, name }) =>
    name && !inForce.has(partsKey(of)) && name !== modelName(of));
}

// The model measured its own topics, and nothing of that is known for a sum of them.
const UNMEASURED = {
  npmi: null, exclusivity: null, distance_from_corpus: null, nearest_topic: null,
  nearest_similarity: null, warnings: [], reasons: [],
};

// A sheet must tell topics apart by name, so a name that is taken gets a number.
function giveNames(inForce) {
  const typed = (parts) => inForce.get(partsKey(parts));
  for (const topic of topics) {
    const main = largestPart(topic.parts);
    topic.wantedName = typed(topic.parts) || typed([main]) || data.topics[main].name;
    topic.name = topic.wantedName;
    topic.isEdited = topic.name !== modelName(topic.parts);
  }
  const shown = topics.filter((topic) => topic.shownAs === topic.topic);
  const taken = new Set(shown.filter((topic) => !topic.isEdited).map(({ name }) => name.toLowerCase()));
  for (const topic of shown.filter((each) => each.isEdited)) {
    for (let count = 2; taken.has(topic.name.toLowerCase()); count++) {
      topic.name = `${topic.wantedName} (${count})`;
    }
    taken.add(topic.name.toLowerCase());
  }
}

function applyEdits(edits) {
  for (const given of data.topics) {
    Object.assign(topics[given.topic], given, { parts: [given.topic], shownAs: given.topic });
  }
  for (const parts of edits.merge) {
    const share = total(parts.map((part) => data.topics[part].share));
    for (const part of parts) topics[part].shownAs = parts[0];
    Object.assign(topics[parts[0]], UNMEASURED, { parts, share });
  }
  for (const number of edits.drop) topics[number].shownAs = null;
  giveNames(namesInForce(edits));
  const shown = topics.filter((topic) => topic.shownAs === topic.topic);
  byShare.splice(0, Infinity, ...shown.sort((a, b) => b.share - a.share));
  regroup();
}

const droppedTopics = () => topics.filter((topic) => topic.shownAs == null);
const editedTopics = () => topics.filter((topic) => topic.shownAs === topic.topic && topic.isEdited);
const editCount = () => droppedTopics().length + editedTopics().length;

// Why these merges and drops cannot be applied to this model, or null if they can.
function faultOf({ merge, drop }) {
  if (!Array.isArray(merge) || !merge.every(Array.isArray) || !Array.isArray(drop)) {
    return "“merge” must be a list of lists, and “drop” a list";
  }
  const seen = new Set();
  for (const number of [...merge.flat(), ...drop]) {
    if (!isTopicNumber(number)) return `there is no topic ${JSON.stringify(number).slice(0, 40)}`;
    if (seen.has(number)) return `topic ${number} is merged or dropped twice`;
    seen.add(number);
  }
  if (merge.some((parts) => parts.length < 2)) return "a merge needs two topics or more";
  return drop.length === topics.length ? "it drops every topic" : null;
}

const isTopicNumber = (value) => Number.isInteger(value) && value >= 0 && value < topics.length;
