// Example documents, with the words that put each in its topic.

const OTHER_TOPICS_COLOURED = 3;
const MOST_EXAMPLES = 6;

// The words of a dropped topic are left plain, unless that is the topic on show.
function marksOf(example, topic) {
  const marks = [];
  for (let at = 0; at < example.marks.length; at += 3) {
    const [start, end, part] = example.marks.slice(at, at + 3);
    const shown = part === topic ? topic : topics[part]?.shownAs;
    if (shown != null) marks.push([start, end, shown]);
  }
  return marks.sort((a, b) => a[0] - b[0]);
}

// No palette tells a thousand topics apart, so each passage colours only its own main ones.
function mainTopics(marks, topic) {
  const counts = new Map();
  for (const [, , each] of marks) counts.set(each, (counts.get(each) ?? 0) + 1);
  counts.delete(topic);
  const others = [...counts].sort((a, b) => b[1] - a[1]).map(([each]) => each);
  return [topic, ...others.slice(0, OTHER_TOPICS_COLOURED)];
}

function colouredPassage(example, topic, showsAllTopics) {
  const marks = marksOf(example, topic).filter(([, , each]) => showsAllTopics || each === topic);
  const shaded = mainTopics(marks, topic);
  const shade = (each) => `shade-${shaded.includes(each) ? shaded.indexOf(each) : "other"}`;
  const characters = [...example.passage]; // Marks count code points, not UTF-16 units.
  const between = (start, end) => characters.slice(start, end).join("");
  const [parts, others] = [[], new Map()];
  let done = 0;
  for (const [start, end, each] of marks) {
    if (start < done) continue; // A parser may give two words one place.
    parts.push(between(done, start), el("mark", { class: shade(each) }, between(start, end)));
    if (!shaded.includes(each)) others.set(each, (others.get(each) ?? new Set()).add(between(start, end)));
    done = end;
  }
  const otherTopics = () => el("details", {}, el("summary", { class: "shade-other" }, "other topics"),
    [...others].map(([each, own]) => el("p", {}, topicLink(each), `: ${[...own].join(", ")}`)));
  return [
    el("p", { class: "passage", dir: "auto" }, parts, between(done)),
    showsAllTopics && el("div", { class: "legend" },
      shaded.map((each) => topicLink(each, shade(each))), others.size > 0 && otherTopics()),
  ];
}

// `part` is the model's topic that the document was chosen for. Its weight in the others is not known.
function exampleOf({ example, part }, showsAllTopics = false) {
  const topic = topics[part].partOf;
  const least = topics[topic].parts.length > 1 ? "at least " : "";
  const weight = `${least}${percent(example.weight)} ${hasClasses ? "probable" : `topic ${topic}`}`;
  return el("article", { class: "example" },
    note(el("b", {}, el("bdi", {}, example.id || "(no id)")), ` · ${weight}`),
    example.passage != null && colouredPassage(example, topic, showsAllTopics),
    moveControl(example, topic));
}

// Each part's best example comes before any part's second best.
function examplesOf(parts) {
  return parts
    .flatMap((part) => corpus.examples[part].map((example, rank) => ({ example, part, rank })))
    .sort((a, b) => a.rank - b.rank || data.topics[b.part].share - data.topics[a.part].share);
}

function examplesCard({ parts }) {
  if (!corpus) return note("Give topicscan report a corpus, and it adds examples and trends.");
  const examples = examplesOf(parts).slice(0, MOST_EXAMPLES);
  if (!examples.length) {
    return card("Examples", `No distinct document in ${corpus.name} is mainly of this ${noun}.`);
  }
  const colouring = `Typical ${hasMentions ? "sentences" : "documents"}, with the words that put them in this ${noun}.`;
  return card("Examples",
    examples[0].example.passage == null ? "This report was made without the documents' text." : colouring,
    pair(examples.map((each) => exampleOf(each))));
}
