// How far to trust the model: the verdict, warnings, convergence, coverage, and each topic's measures.

const MEASURES = {
  share: ["Share", `Of ${sharesAreOf}.`, percent],
  npmi: ["Coherence", "NPMI in the sample, from -1 to 1. Above 0, the top words occur together "
    + "more than by chance.", decimal],
  exclusivity: ["Exclusivity", "From 0 to 1: how far the top words belong to this topic alone.", decimal],
  distance_from_corpus: ["Distance from corpus", "Near 0, the topic is just the corpus's common "
    + "words.", decimal],
  nearest_similarity: ["Similarity", "From 0 to 1: to the topic that is most like it.", decimal],
};
const POOR_COVERAGE_MARGIN = 0.1;

const warningOf = (kind) => data.warningKinds?.[kind] ?? { name: kind.replaceAll("_", " "), advice: "" };
const badge = (kind) => el("span", { class: "badge" }, warningOf(kind).name);
const warnedTopics = () => byShare.filter((topic) => topic.warnings.length);
const knownShare = corpus?.tokens ? 1 - corpus.unknown_tokens / corpus.tokens : null;

function verdictCard() {
  if (!data.verdict) return null;
  const { grade, sentences, command } = data.verdict;
  // A function, since a "$" in a path would mean something in a plain replacement.
  const ownCommand = command?.replace(/\bMODEL\b/g, (word) => data.commands?.model ?? word);
  return el("section", { class: `card verdict ${grade}` },
    el("h2", {}, `Verdict: ${grade}`),
    el("p", {}, sentences.join(" ")),
    ownCommand && commandBox(ownCommand),
    byShare.length < topics.length && note("This is about the model as it is stored, without your merges and drops."));
}

function warningsCard() {
  const warned = warnedTopics();
  const kinds = [...new Set(warned.flatMap((topic) => topic.warnings))];
  return warned.length > 0 && card("Warnings", null, kinds.map((kind) => {
    const found = warned.filter((topic) => topic.warnings.includes(kind));
    const { name, advice } = warningOf(kind);
    const list = el("ul", { class: "members" });
    const more = inLots(found, 10, list, ({ topic, parts, warnings, reasons }) => el("li", {},
      el("div", {}, topicLink(topic), note(topWordsText(parts))),
      el("p", {}, reasons?.[warnings.indexOf(kind)])));
    return el("div", { class: "problems" },
      el("p", { class: "warning" }, el("b", {}, `${capital(name)}: ${counted(found.length, "topic")}. `), advice),
      list, el("div", {}, more));
  }));
}

// A chart, with its figures for those who cannot point at it.
function curve(points, description, heads) {
  return [
    lineChart(points, { format: (value) => value.toLocaleString("en"), description }),
    folded("Show the figures", table([numberHead(heads[0]), numberHead(heads[1])], points,
      ({ label, shown }) => [numberCell(label), numberCell(shown)], "narrow")),
  ];
}

function convergenceCard() {
  const { unit, points, converged } = data.convergence;
  if (data.learner === "themes") return null; // They are found by grouping, which has no curve.
  if (!points.length) return card("Convergence", "This model has no record of its learning.");
  const drawn = points.map(([x, y]) =>
    ({ x, y, label: `${x}`, shown: whole(y), tip: `${capital(unit)} ${x}: ${whole(y)}` }));
  const last = counted(points.at(-1)[0], unit);
  const advice = converged ? `It converged after ${last}, so more would not help.`
    : converged === false ? `It stopped after ${last} and had not converged, so raise --${unit}s.`
    : `If it still falls at the end, raise --${unit}s.`;
  return card("Convergence", `Training perplexity by ${unit}; lower fits better. ${advice}`,
    curve(drawn, "Convergence", [capital(unit), "Perplexity"]));
}

function candidatesCard(key, title, explanation, format) {
  const tried = data.candidates.filter((each) => each[key] != null).sort((a, b) => a.topics - b.topics);
  const points = tried.map((each) => ({
    x: Math.log(each.topics), y: each[key], label: `${each.topics}`, kind: each.chosen ? "chosen" : "",
    shown: format(each[key]), tip: `${counted(each.topics, "topic")}: ${format(each[key])}`,
  }));
  const chosen = tried.find((each) => each.chosen);
  return points.length > 0 && card(`${title} by number of topics`,
    `${explanation}${chosen ? ` The large point, at ${whole(chosen.topics)}, was chosen.` : ""}`,
    curve(points, title, ["Topics", title]));
}

const shareRow = (label, share) =>
  [clipped(label), bar(share, 1), el("span", { class: "number" }, percent(share))];

function coverageCard() {
  const expected = 1 - data.expectedUnknownShare;
  const { dropped = 0, unsure = 0 } = corpus ?? {};
  const without = corpus ? corpus.rows - corpus.documents - dropped - unsure : 0;
  const rowsOf = (count) => `${whole(count)} of ${counted(corpus.rows, "row")}`;
  return card("Vocabulary coverage",
    `The model knows ${counted(data.vocabularySize, "word")}. This is their share of a text's words, `
      + "stop words aside.",
    el("div", { class: "bars" },
      shareRow("Expected in new text", expected), knownShare != null && shareRow(`In ${corpus.name}`, knownShare)),
    knownShare != null && knownShare < expected - POOR_COVERAGE_MARGIN && el("p", { class: "warning" },
      "The model knows far fewer of these words than expected. Learn it again from texts like these."),
    without > 0 && note(`${rowsOf(without)} had no known word, or too long a text, and so got no ${noun}.`),
    unsure > 0 && note(`${rowsOf(unsure)} fitted no ${noun} well enough, and got none. --min-confidence sets the limit.`),
    dropped > 0 && note(`${rowsOf(dropped)} belonged mostly to topics that were dropped from the model, and `
      + "so got none."));
}

function cleaningCard() {
  if (!data.cleaning) return null;
  const { removed, passages, shown } = data.cleaning;
  return card("Cleaning",
    `The model skips markup, links, hashes, stack traces and ${counted(passages, "passage")} of `
      + `boilerplate.${removed.length ? " These are their shares of the sample's words." : ""}`,
    removed.length > 0 && el("div", { class: "bars" }, removed.map(([kind, share]) => shareRow(capital(kind), share))),
    shown.length > 0 && table([head("Boilerplate"), numberHead("Documents")], shown,
      ([text, share]) => [el("td", { class: "quoted" }, text), numberCell(percent(share))]),
    passages > 0 && !shown.length
      && note("To see the passages, make the report with INPUT and without --no-snippets."));
}

function measuresCard(key = "share", sign = -1) {
  const sorted = [...byShare].sort((a, b) => (a[key] == null) - (b[key] == null) || sign * (a[key] - b[key]));
  const measures = Object.entries(MEASURES).filter(([each]) => data.topics.some((topic) => topic[each] != null));
  const heads = measures.map(([each, [title]]) => el("th",
    { scope: "col", class: "number", "aria-sort": each !== key ? null : sign < 0 ? "descending" : "ascending" },
    el("button", {
      id: `sort-${each}`,
      onclick: () => keepingFocus(() => made.replaceWith(measuresCard(each, each === key ? -sign : -1))),
    }, title, each === key && (sign < 0 ? " ↓" : " ↑"))));
  const hasMerged = byShare.some((topic) => topic.parts.length > 1);
  const made = card("Measures",
    `Choose a heading to sort by it.${hasMerged ? " A merged topic is measured when the report is made again." : ""}`,
    glossary([
      ...measures.map(([, row]) => row),
      [`Diversity: ${decimal(data.diversity)}`, "The share of all the topics' top words that are distinct."],
    ]),
    table([head("Topic"), heads, head("Most like"), head("Warnings")], sorted, (topic) => [
      cell(topicLink(topic.topic), note(topWordsText(topic.parts, 4))),
      measures.map(([each, [, , format]]) => numberCell(format(topic[each]))),
      cell(topic.nearest_topic != null && topicLink(topic.nearest_topic)),
      cell(topic.warnings.map(badge)),
    ]));
  return made;
}

function qualityView() {
  return el("div", { class: "stack" },
    verdictCard(),
    warningsCard(),
    pair(convergenceCard(), coverageCard()),
    pair(candidatesCard("perplexity", "Perplexity", "Lower is better.", whole),
      candidatesCard("median_npmi", "Coherence", "Higher is better.", decimal)),
    measuresCard(),
    cleaningCard());
}
