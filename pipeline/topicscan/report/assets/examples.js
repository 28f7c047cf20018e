// Example documents, with their words coloured by topic.

const OTHER_TOPICS_COLOURED = 3;

function marksOf(example) {
  const marks = [];
  for (let at = 0; at < example.marks.length; at += 3) marks.push(example.marks.slice(at, at + 3));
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

function colouredPassage(example, topic) {
  const marks = marksOf(example);
  const shaded = mainTopics(marks, topic);
  const shade = (each) => `shade-${shaded.includes(each) ? shaded.indexOf(each) : "other"}`;
  const characters = [...example.passage]; // Marks count code points, not UTF-16 units.
  const between = (start, end) => characters.slice(start, end).join("");
  const parts = [];
  let done = 0;
  for (const [start, end, each] of marks) {
    if (start < done) continue; // A parser may give two words one place.
    const mark = el("mark", { class: shade(each), title: titleOf(each) }, between(start, end));
    parts.push(between(done, start), mark);
    done = end;
  }
  const hasOthers = marks.some(([, , each]) => !shaded.includes(each));
  return [
    el("p", { class: "passage", dir: "auto" }, parts, between(done)),
    !hasClasses && el("div", { class: "legend" },
      shaded.map((each) => topicLink(each, shade(each))),
      hasOthers && el("span", { class: "shade-other" }, "other topics")),
  ];
}

function exampleOf(example, topic) {
  const weight = `${percent(example.weight)} ${hasClasses ? "probable" : `topic ${topic}`}`;
  return el("article", { class: "example" },
    note(el("b", {}, el("bdi", {}, example.id || "(no id)")), ` · ${weight}`),
    example.passage != null && colouredPassage(example, topic));
}

function examplesCard(topic) {
  if (!corpus) return note("Give topicscan report a corpus, and it adds examples and trends.");
  const examples = corpus.examples[topic];
  if (!examples.length) {
    return card("Examples", `No distinct document in ${corpus.name} is mainly of this ${noun}.`);
  }
  const colouring = hasClasses ? "The class's keywords are marked." : "Words are coloured by topic.";
  return card("Examples",
    examples[0].passage == null ? "This report was made without the documents' text." : colouring,
    pair(examples.map((example) => exampleOf(example, topic))));
}
