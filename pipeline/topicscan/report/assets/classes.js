// The tabs of a relevance model.

const chips = (texts) => el("div", { class: "chips" }, texts.map(clipped));

function keywordsView() {
  return el("div", { class: "stack" },
    card("Keywords by class", "The words that set each class apart, best first.",
      table([head("Class"), numberHead("Labelled documents"), head("Keywords")], byShare, (each) =>
        [cell(topicLink(each.topic)), numberCell(whole(each.documents)), cell(chips(each.keywords))], "keywords")),
    pair(card("Background", "Common words that belong to no class.", chips(data.background)),
      coverageCard()),
    cleaningCard());
}

// As in topicscan's own sheets, a quote goes before whatever a spreadsheet would run as a formula.
const BEFORE_FORMULA = /(?<=^|[;\t\r\n])(?=[\s"\x00-\x1f]*[=+\-@＝＋－＠])/g;

function csvCell(value) {
  const text = `${value ?? ""}`;
  const isNumber = text !== "" && Number.isFinite(+text);
  return `"${(isNumber ? text : text.replace(BEFORE_FORMULA, "'")).replaceAll('"', '""')}"`;
}

function exportWrongLabels(rows, hasTexts) {
  const lines = [
    ["id", "label", "label_probability", "suggested_label", "text"],
    ...rows.map(({ id, label, probability, suggested, text }) => [id, label, probability, suggested, text]),
  ].map((cells) => `${cells.slice(0, hasTexts ? 5 : 4).map(csvCell)}\r\n`);
  download("wrong-labels.csv", `\ufeff${lines.join("")}`, "text/csv"); // Excel needs the mark to know UTF-8.
}

function wrongLabelsView() {
  const title = "Likely wrong labels";
  if (!data.wrongLabels) return card(title, "The model's folder has no _wrong_labels.");
  const { total: count, rows } = data.wrongLabels;
  if (!count) return card(title, "The model doubts none of its labels.");
  const hasTexts = rows.some((row) => row.text != null);
  const extent = count > rows.length
    ? `These are the ${whole(rows.length)} least probable of ${whole(count)}. The Parquet table _wrong_labels, in the model's folder, has all.`
    : "The least probable come first.";
  const heads = [head("Document"), head("Label"), numberHead("Its probability"), head("Suggested"),
    hasTexts && head(`Its text in ${corpus.name}`)];
  return card(title, `A classifier that did not see the label finds another far more probable, or the `
    + `label looks misspelt. ${extent}`,
    action(`Export ${count > rows.length ? "these" : "all"} ${whole(rows.length)} as CSV`,
      () => exportWrongLabels(rows, hasTexts), { id: "export-wrong-labels" }),
    table(heads, rows, (row) => [
      cell(clipped(row.id)),
      cell(clipped(row.label)),
      numberCell(percent(row.probability)),
      cell(clipped(row.suggested)),
      hasTexts && el("td", { class: "note opening", dir: "auto" }, row.text),
    ]));
}
