// The Counts tab: the model's counts, corrected by the rows that somebody checked.

function countsView() {
  const { rows, documents: all, accuracy: [right, low, high], table: lines, confusions } = corpus.checked;
  const inOrder = [...lines.slice(0, -1).sort((a, b) => b.corrected_share - a.corrected_share), lines.at(-1)];
  const heads = [head(capital(noun)), ...["Corrected", "95% interval", "Share", "By the model", "Precision", "Recall"].map((each) => numberHead(each))];
  return el("div", { class: "stack" },
    card("Corrected counts",
      `The model was right in ${percent(right)} of ${counted(rows, "checked row")} (95% interval: ${percent(low)} to `
        + `${percent(high)}). Its errors in those rows correct its counts of all ${whole(all)}. Edits in this page do not change them.`,
      table(heads, inOrder, (line) => [
        cell(clipped(line.topic_name)),
        ...[whole(line.corrected_share * all), `${whole(line.low * all)} to ${whole(line.high * all)}`, percent(line.corrected_share),
          whole(line.documents), percent(line.precision), percent(line.recall)].map(numberCell),
      ]),
      note(`Precision is the share of a ${noun}'s checked rows that belong there. Recall is the share of those that belong `
        + "there which the model found. Both rest on few rows.")),
    confusions.length > 0 && card("The commonest confusions", null,
      table([head("The model said"), head("The reader said"), numberHead("Rows")], confusions,
        ([given, meant, count]) => [cell(clipped(given)), cell(clipped(meant)), numberCell(whole(count))])));
}
