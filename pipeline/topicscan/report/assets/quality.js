// How far to trust the model: warnings, convergence, coverage, and each topic's measures.

const WARNINGS = {
  junk: ["junk", "The top words seldom occur together, or are mostly fragments and codes. "
    + "Clean the text, or add such words with --stop-words."],
  near_duplicate: ["near duplicate", "The most alike topic has nearly the same words. "
    + "Read the two as one, or learn fewer topics."],
  dead: ["dead", "The share is next to nothing. The corpus may need fewer topics."],
};
const MEASURES = {
  share: ["Share", "Of the words that the model was learnt from.", percent],
  npmi: ["Coherence", "NPMI in the sample, from -1 to 1. Above 0, the top words occur together "
    + "more than by chance.", decimal],
  exclusivity: ["Exclusivity", "From 0 to 1: how far the top words belong to this topic alone.", decimal],
  distance_from_corpus: ["Distance from corpus", "Near 0, the topic is just the corpus's common "
    + "words.", decimal],
  nearest_similarity: ["Similarity", "From 0 to 1: to the topic that is most like it.", decimal],
};
const POOR_COVERAGE_MARGIN = 0.1;

const badge = (kind) => el("span", { class: "badge" }, WARNINGS[kind][0]);
const warned = byShare.filter((topic) => topic.warnings.length);
const knownShare = corpus?.tokens ? 1 - corpus.unknown_tokens / corpus.tokens : null;

function warningsCard() {
  const groups = Object.entries(WARNINGS).map(([kind, [name, advice]]) => {
    const found = warned.filter((topic) => topic.warnings.includes(kind));
    const links = el("div");
    return found.length > 0 && el("div", { class: "problems" },
      el("p", { class: "warning" }, el("b", {}, `${counted(found.length, `${name} topic`)}. `), advice),
      links,
      el("div", {}, inLots(found, 30, links, ({ topic }) => topicLink(topic))));
  });
  return card("Warnings", !warned.length && "No topic looks like junk, a near duplicate or dead.", groups);
}

function convergenceCard() {
  const { unit, points } = data.convergence;
  if (data.learner === "themes") return card("Convergence", "Themes are found by grouping, so there is no curve to show.");
  if (!points.length) return card("Convergence", "This model has no record of its learning.");
  const drawn = points.map(([x, y]) => ({ x, y, label: `${x}`, tip: `${capital(unit)} ${x}: ${whole(y)}` }));
  return card("Convergence",
    `Training perplexity by ${unit}; lower fits better. If it still falls at the end, raise --${unit}s.`,
    lineChart(drawn, { format: (value) => value.toLocaleString("en"), description: "Convergence" }));
}

function candidatesCard(key, title, explanation, format) {
  const points = data.candidates
    .filter((each) => each[key] != null)
    .sort((a, b) => a.topics - b.topics)
    .map((each) => ({
      x: Math.log(each.topics), y: each[key], label: `${each.topics}`, kind: each.chosen ? "chosen" : "",
      tip: `${counted(each.topics, "topic")}: ${format(each[key])}`,
    }));
  return points.length > 0 && card(`${title} by number of topics`,
    `${explanation} The orange point was chosen.`,
    lineChart(points, { format: (value) => value.toLocaleString("en"), description: title }));
}

function coverageCard() {
  const expected = 1 - data.expectedUnknownShare;
  const row = (label, share) =>
    [clipped(label), bar(share, 1), el("span", { class: "number" }, percent(share))];
  const without = corpus ? corpus.rows - corpus.documents : 0;
  return card("Vocabulary coverage",
    `The model knows ${counted(data.vocabularySize, "word")}. This is their share of a text's words, `
      + "stop words aside.",
    el("div", { class: "bars" },
      row("Expected in new text", expected), knownShare != null && row(`In ${corpus.name}`, knownShare)),
    knownShare != null && knownShare < expected - POOR_COVERAGE_MARGIN && el("p", { class: "warning" },
      "The model knows far fewer of these words than expected. Learn it again from texts like these."),
    without > 0 && note(`${whole(without)} of ${counted(corpus.rows, "row")} had no known word, or `
      + "too long a text, and so no part in the shares."));
}

function cleaningCard() {
  if (!data.cleaning) return null;
  const { removed, passages, shown } = data.cleaning;
  const row = ([kind, share]) =>
    [clipped(capital(kind)), bar(share, 1), el("span", { class: "number" }, percent(share))];
  return card("Cleaning",
    `The model skips markup, links, hashes, stack traces and ${counted(passages, "passage")} of `
      + `boilerplate.${removed.length ? " These are their shares of the sample's words." : ""}`,
    removed.length > 0 && el("div", { class: "bars" }, removed.map(row)),
    shown.length > 0 && table([head("Boilerplate"), numberHead("Documents")], shown,
      ([text, share]) => [el("td", { class: "quoted" }, text), numberCell(percent(share))]),
    passages > 0 && !shown.length
      && note("To see the passages, make the report with INPUT and without --no-snippets."));
}

function measuresCard(key = "share", sign = -1) {
  const sorted = [...byShare].sort((a, b) => sign * (a[key] - b[key]));
  const heads = Object.entries(MEASURES).map(([each, [title, meaning]]) => numberHead(el("button", {
    title: meaning,
    onclick: () => made.replaceWith(measuresCard(each, each === key ? -sign : -1)),
  }, title, each === key && (sign < 0 ? " ↓" : " ↑"))));
  const made = card("Measures", "Point at a heading for its meaning, and click it to sort.",
    table([head("Topic"), heads, head("Most like"), head("Warnings")], sorted, (topic) => [
      cell(topicLink(topic.topic)),
      Object.entries(MEASURES).map(([each, [, , format]]) => numberCell(format(topic[each]))),
      cell(topic.nearest_topic != null && topicLink(topic.nearest_topic)),
      cell(topic.warnings.map(badge)),
    ]));
  return made;
}

function qualityView() {
  return el("div", { class: "stack" },
    warningsCard(),
    pair(convergenceCard(), coverageCard()),
    pair(candidatesCard("perplexity", "Perplexity", "Lower is better.", whole),
      candidatesCard("median_npmi", "Coherence", "Higher is better.", decimal)),
    measuresCard(),
    cleaningCard());
}
