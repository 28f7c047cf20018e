// What edits are, and what they make of the topics. Nothing here changes a set of edits in place.
//
// `merge` has lists of the model's numbers, and `drop` has numbers. A name is { of, was, name }:
// it is `of` some parts, and holds only while the model still calls them what it `was`. Names are no
// part of a model's id, so a later report with the same id may have newer names than the edits.
// No topic is in both `merge` and `drop`, so the merge of a dropped topic waits in `droppedMerges`.
// `moves` has pairs of a row's id and its new topic, and `split` has the topics to open into parts.

const NO_EDITS = { merge: [], drop: [], droppedMerges: [], names: [], moves: [], split: [] };
const LONGEST_NAME = 500;

const ascending = (numbers) => [...numbers].sort((a, b) => a - b);
const partsKey = (parts) => parts.join("+");
const modelName = (parts) => (parts.length === 1 ? data.topics[parts[0]].name : "");
const largestPart = (parts) =>
  parts.reduce((best, part) => (data.topics[part].share > data.topics[best].share ? part : best));
const tidyName = (text) => text.toWellFormed?.().replace(/\s+/g, " ").trim() ?? text.trim();

const isOfThisReport = ({ of, was }) => was === modelName(of);

// A name that was applied, and then changed in the next report, is changed here too.
function namesInForce(edits) {
  const inForce = new Map();
  for (const each of edits.names) {
    const key = partsKey(each.of);
    if (isOfThisReport(each)) inForce.set(key, each.name);
    else if (each.name && each.was === inForce.get(key)) inForce.set(key, each.name);
  }
  return inForce;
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

function withDrop(edits, parts) {
  const droppedMerges = [...edits.droppedMerges, parts].filter((list) => list.length > 1);
  return { ...withSplit(edits, parts), drop: ascending([...edits.drop, ...parts]), droppedMerges };
}

function withRestored(edits, parts) {
  return {
    ...edits,
    merge: [...edits.merge, parts].filter((list) => list.length > 1).sort((a, b) => a[0] - b[0]),
    drop: edits.drop.filter((each) => !parts.includes(each)),
    droppedMerges: edits.droppedMerges.filter((list) => list[0] !== parts[0]),
  };
}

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

const askedName = (inForce, parts) => inForce.get(partsKey(parts))
  || inForce.get(`${largestPart(parts)}`) || data.topics[largestPart(parts)].name;
const isEdited = ({ name, parts }) => name !== modelName(parts);
const partsAndName = ({ parts, name }) => `${partsKey(parts)} ${name}`;

// A sheet must tell topics apart by name, so a name that is taken gets a number. The topics that
// are in `settled` choose first, and then those that have the model's name.
function numberTakenNames(shown, settled) {
  const rank = (topic) => (settled.has(partsAndName(topic)) ? 0 : 2) + isEdited(topic);
  const holders = new Map();
  for (const topic of [...shown].sort((a, b) => rank(a) - rank(b))) {
    const asked = topic.name;
    const holder = holders.get(asked.toLowerCase());
    const isModelsOwnDoing = holder && !isEdited(holder) && !isEdited(topic);
    for (let count = 2; !isModelsOwnDoing && holders.has(topic.name.toLowerCase()); count++) {
      topic.name = `${tidyName(asked.slice(0, LONGEST_NAME - ` (${count})`.length))} (${count})`;
    }
    holders.set(topic.name.toLowerCase(), topic);
  }
}

function applyEdits(edits, settled = new Set()) {
  for (const given of data.topics) {
    Object.assign(topics[given.topic], given, { parts: [given.topic], partOf: given.topic });
  }
  for (const parts of [...edits.merge, ...edits.droppedMerges]) {
    const share = total(parts.map((part) => data.topics[part].share));
    for (const part of parts) topics[part].partOf = parts[0];
    Object.assign(topics[parts[0]], UNMEASURED, { parts, share });
  }
  const [inForce, dropped] = [namesInForce(edits), new Set(edits.drop)];
  for (const topic of topics) {
    topic.shownAs = dropped.has(topic.topic) ? null : topic.partOf;
    topic.name = askedName(inForce, topic.parts);
  }
  const shown = topics.filter((topic) => topic.shownAs === topic.topic);
  numberTakenNames(shown, settled);
  byShare.splice(0, Infinity, ...shown.sort((a, b) => b.share - a.share));
  regroup();
}

// Applies new edits, and returns them with each numbered name written out. So a name stays with the
// topic that shows it now, whatever is done to the others.
function withDistinctNames(edits) {
  applyEdits(edits, new Set(byShare.map(partsAndName)));
  const inForce = namesInForce(edits);
  return byShare.filter(({ name, parts }) => name !== askedName(inForce, parts))
    .reduce((done, { name, parts }) => withName(done, parts, name), edits);
}

// For "Fees (2)", the topic that is called "Fees".
function namesakeOf(topic) {
  const plain = /^(.+) \(\d\d?\)$/.exec(topic.name)?.[1].toLowerCase();
  return plain && isEdited(topic) ? byShare.find(({ name }) => name.toLowerCase() === plain) : undefined;
}

const droppedTopics = () => topics.filter((topic) => topic.shownAs == null && topic.partOf === topic.topic);
const editedTopics = () => topics.filter((topic) => topic.shownAs === topic.topic && isEdited(topic));
const editCount = () => droppedTopics().length + editedTopics().length + markedTopics().length + journal.edits.moves.length;

// Why these edits cannot be applied to this model, or null if they can.
function faultOf({ merge, drop, moves = [], split = [] }) {
  if (!Array.isArray(merge) || !merge.every(Array.isArray) || !Array.isArray(drop)) {
    return "“merge” must be a list of lists, and “drop” a list";
  }
  const seen = new Set();
  for (const number of [...merge.flat(), ...drop]) {
    if (!isTopicNumber(number)) return `there is no topic ${JSON.stringify(number).slice(0, 40)}`;
    if (seen.has(number)) return `topic ${number} is merged or dropped twice`;
    seen.add(number);
  }
  if (!Array.isArray(split) || ![...split, ...moves.map(([, to]) => to)].every(isTopicNumber)) {
    return "“split” and “moves” must name topics of the model";
  }
  if (merge.some((parts) => parts.length < 2)) return "a merge needs two topics or more";
  return drop.length === topics.length ? "it drops every topic" : null;
}

const isTopicNumber = (value) => Number.isInteger(value) && value >= 0 && value < topics.length;
