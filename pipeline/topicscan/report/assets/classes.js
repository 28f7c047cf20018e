// The tabs of a relevance model.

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
    hasTexts && head(`Its text in ${corpus.name}`)];
  return card(title, `A classifier that did not see the label finds another far more probable, or the `
    + `label looks misspelt. ${extent}`,
    table(heads, rows, (row) => [
      cell(clipped(row.id)),
      cell(clipped(row.label)),
      numberCell(percent(row.probability)),
      cell(clipped(row.suggested)),
      hasTexts && el("td", { class: "note opening", dir: "auto" }, row.text),
    ]));
}
