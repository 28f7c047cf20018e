// The views that only one kind of model has.

const chips = (texts) => el("div", { class: "chips" }, texts.map(clipped));

function keywordsView() {
  return el("div", { class: "stack" },
    card("Keywords by class", "The words that set each class apart, best first.",
      table([head("Class"), numberHead("Documents"), head("Keywords")], byShare, (each) =>
        [cell(topicLink(each.topic)), numberCell(whole(each.documents)), cell(chips(each.keywords))])),
    pair(card("Background", "Common words that belong to no class.", chips(data.background)),
      coverageCard()),
    cleaningCard());
}

function wrongLabelsView() {
  const title = "Likely wrong labels";
  if (!data.wrongLabels) return card(title, "The model's folder has no _wrong_labels.");
  const { total: count, rows } = data.wrongLabels;
  if (!count) return card(title, "The model doubts none of its labels.");
  const hasTexts = rows.some((row) => row.text != null);
  const extent = count > rows.length
    ? `These are the ${rows.length} least probable of ${whole(count)}; the model's _wrong_labels has all.`
    : "The least probable come first.";
  const heads = [head("Document"), head("Label"), numberHead("Its probability"), head("Suggested"),
    hasTexts && head(`Text with that id in ${corpus.name}`)];
  return card(title, `A classifier that did not see the label finds another far more probable. ${extent}`,
    table(heads, rows, (row) => [
      cell(clipped(row.id)),
      cell(clipped(row.label)),
      numberCell(percent(row.probability)),
      cell(clipped(row.suggested)),
      hasTexts && el("td", { class: "note opening", dir: "auto" }, row.text),
    ]));
}

function relationsCard() {
  if (data.coupling !== "edge") {
    return card("Relation weights", data.coupling === "global"
      ? `The global coupling treats all links alike, with λ₂ = ${data.lambda2}. Lower couples more.`
      : "This model was fitted with no coupling, so links have no weight.");
  }
  const rows = data.relations.map(([name, isIndirect, rho, links]) => [
    el("span", { class: "clip" }, name, isIndirect && ", indirect",
      el("span", { class: "note" }, ` ${counted(links, "link")}`)),
    bar(rho, 1),
    el("span", { class: "number" }, decimal(rho)),
  ]);
  return card("Relation weights",
    `ρ is the chance that a word copies its head's topic, by relation (parser: ${data.parser}). `
      + "The commonest come first.",
    el("div", { class: "bars", id: "relations" }, rows));
}

function colouredDocumentsCard() {
  const examples = (corpus?.examples ?? [])
    .flatMap((each, topic) => each.map((example) => ({ example, topic })))
    .filter(({ example }) => example.passage != null);
  if (!examples.length) {
    return card("Coloured documents", "These need a corpus, and a report with snippets.");
  }
  // The coupling shows best where topics meet.
  const mixed = examples.sort((a, b) => a.example.weight - b.example.weight).slice(0, 4);
  return card("Coloured documents", "Linked words tend to share a topic, so colours come in runs.",
    mixed.map(({ example, topic }) => exampleOf(example, topic)));
}

const relationsView = () => pair(relationsCard(), colouredDocumentsCard());
