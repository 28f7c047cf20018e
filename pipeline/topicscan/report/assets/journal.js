// The edits and the steps to undo and redo, kept in the browser under the model's id.
//
// Every change is stored at once, and starts from what is stored. So two tabs share one journal,
// and neither writes over the other's work.

const JOURNAL_KEY = `topicscan-edits:${data.modelId}`;
const MOST_STEPS = 50;

// A step is { label, edits }, with the edits that taking it leads to.
const journal = { edits: NO_EDITS, undo: [], redo: [] };
const keeping = { works: true, wasDamaged: false, lastSeen: null, openStep: null };

function areSound(edits) {
  const isName = (each) => Array.isArray(each?.of) && each.of.every(isTopicNumber)
    && typeof each.was === "string" && typeof each.name === "string";
  return Array.isArray(edits?.names) && edits.names.every(isName) && !faultOf(edits);
}

// A page of an earlier release shares the journal. It stores no `droppedMerges`, and leaves those
// that it finds as they are, even when it restores one of their topics.
function storedEdits(edits) {
  if (!areSound(edits)) throw new SyntaxError("The stored edits do not fit the model.");
  const unclaimed = new Set(edits.drop);
  const droppedMerges = (edits.droppedMerges ?? [])
    .filter((parts) => parts.length > 1 && parts.every((part) => unclaimed.delete(part)));
  return { ...NO_EDITS, ...edits, droppedMerges };
}

function journalIn(text) {
  try {
    const { edits, undo, redo } = JSON.parse(text);
    const steps = (stored) => stored.map((step) => ({ ...step, edits: storedEdits(step.edits) }));
    return { edits: storedEdits(edits), undo: steps(undo), redo: steps(redo) };
  } catch {
    return null;
  }
}

// Takes up what is stored, and tells whether that was news.
function readJournal() {
  let text;
  try {
    text = localStorage.getItem(JOURNAL_KEY);
  } catch {
    keeping.works = false;
    return false;
  }
  if (text === keeping.lastSeen) return false;
  const stored = text != null && journalIn(text);
  keeping.lastSeen = text;
  keeping.wasDamaged = text != null && !stored;
  if (!stored) {
    // The site's data was cleared or spoilt, so this page has the only copy.
    if (journal.edits !== NO_EDITS) writeJournal();
    return false;
  }
  Object.assign(journal, stored);
  keeping.openStep = null;
  applyEdits(journal.edits);
  return true;
}

// Where room is short, the edits matter more than the steps.
function writeJournal() {
  keeping.works = [journal, { ...journal, undo: [], redo: [] }].some((each) => {
    try {
      const text = JSON.stringify(each);
      localStorage.setItem(JOURNAL_KEY, text);
      keeping.lastSeen = text;
      return true;
    } catch {
      return false;
    }
  });
}

function settle(edits) {
  journal.edits = edits;
  keeping.wasDamaged = false;
  applyEdits(edits);
  writeJournal();
}

// Changes in a row with the same `step`, such as the letters of one name, are undone together.
function record(label, edits, step = null) {
  if (step == null || step !== keeping.openStep) {
    journal.undo = [...journal.undo, { label, edits: journal.edits }].slice(-MOST_STEPS);
  }
  keeping.openStep = step;
  journal.redo = [];
  settle(withDistinctNames(edits));
}

// A report that is made again after renaming has the same journal. The steps that gave the model
// its names are done with, and only the report in which they were taken can take them back.
function canTakeStep(from) {
  const step = journal[from].at(-1);
  if (!step) return false;
  const [now, then] = [journal.edits, step.edits];
  const onlyIn = (edits, others) => {
    const known = new Set(others.names.map((each) => JSON.stringify(each)));
    return edits.names.filter((each) => !known.has(JSON.stringify(each)));
  };
  const changed = [...onlyIn(now, then), ...onlyIn(then, now)];
  const shape = ({ merge, drop, moves, split }) => JSON.stringify([merge, drop, moves, split]);
  return shape(now) !== shape(then) || !changed.length || changed.some(isOfThisReport);
}

// From "undo" to "redo", or the other way. Returns the step's label, if there was a step.
function takeStep(from, to) {
  if (!canTakeStep(from)) return null;
  const step = journal[from].pop();
  journal[to].push({ label: step.label, edits: journal.edits });
  keeping.openStep = null;
  settle(step.edits);
  return step.label;
}
