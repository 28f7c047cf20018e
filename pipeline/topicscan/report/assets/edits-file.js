// edits.json, which `topicscan edit` or `topicscan learn` applies.

const EDITS_FILE = "edits.json";
const [EDITS_FORMAT, EDITS_VERSION] = ["topicscan-edits", 2];
const EDITS_KEYS = ["format", "format_version", "model_id", "merge", "drop", "names", "moves", "split"];
const LARGEST_EDITS_FILE = 20e6;

class BadEditsFile extends Error {}

// A merged topic's name is always there, so that the command gives what the page shows.
function editsText({ merge, drop, moves }) {
  const names = editedTopics().map(({ topic, name }) => `\n    "${topic}": ${JSON.stringify(name)}`);
  const facts = { format: EDITS_FORMAT, format_version: EDITS_VERSION, model_id: data.modelId, merge, drop };
  Object.assign(facts, { moves: Object.fromEntries(moves), split: ascending(markedTopics().map(({ topic }) => topic)) });
  const lines = Object.entries(facts).map(([key, value]) => `  "${key}": ${JSON.stringify(value)},\n`);
  return `{\n${lines.join("")}  "names": {${names.join(",")}${names.length ? "\n  " : ""}}\n}\n`;
}

function parsedEdits(text) {
  try {
    return JSON.parse(text);
  } catch {
    throw new BadEditsFile("it is damaged, or is not JSON");
  }
}

function editsIn(text) {
  const file = parsedEdits(text);
  if (file?.format !== EDITS_FORMAT) throw new BadEditsFile("it is not a file of topicscan's edits");
  if (![1, EDITS_VERSION].includes(file.format_version)) {
    throw new BadEditsFile("it is in a version of the format that this page cannot read");
  }
  if (file.model_id !== data.modelId) {
    throw new BadEditsFile("it is for another model, whose topics have other numbers");
  }
  const { merge = [], drop = [], names = {}, moves = {}, split = [] } = file;
  const unknown = Object.keys(file).find((key) => !EDITS_KEYS.includes(key));
  if (unknown != null) throw new BadEditsFile(`it has the unknown key ${quoted(unknown.slice(0, 40))}`);
  if (moves?.constructor !== Object) throw new BadEditsFile("“moves” must be an object");
  const fault = faultOf({ merge, drop, moves: Object.entries(moves), split });
  if (fault) throw new BadEditsFile(fault);
  if (names?.constructor !== Object) throw new BadEditsFile("“names” must be an object");

  const lists = merge.map(ascending).sort((a, b) => a[0] - b[0]);
  let edits = { ...NO_EDITS, merge: lists, drop: ascending(drop), moves: Object.entries(moves), split };
  for (const [key, name] of Object.entries(names)) {
    if (!/^\d+$/.test(key) || !isTopicNumber(+key)) {
      throw new BadEditsFile(`there is no topic ${key.slice(0, 40)}`);
    }
    if (typeof (name ?? "") !== "string") throw new BadEditsFile(`the name of topic ${key} is not text`);
    edits = withName(edits, lists.find((parts) => parts.includes(+key)) ?? [+key], tidyName(name ?? ""));
  }
  return edits;
}

async function readEditsFile(file) {
  if (file.size > LARGEST_EDITS_FILE) throw new BadEditsFile("it is too large to be a file of edits");
  const text = await file.text().catch(() => {
    throw new BadEditsFile("it cannot be read");
  });
  return editsIn(text);
}
