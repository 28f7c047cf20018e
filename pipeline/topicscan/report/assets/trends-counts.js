// Whole documents, by their largest topic or their mentions. All is summed when it is drawn, so it follows the edits.

// The edited model gives each document to its largest topic anew, which takes the document's own
// weights. The page has only counts, so after a merge or a drop it can only estimate the sheet's.
const areCountsEstimated = () => byShare.length < topics.length;
const about = () => (areCountsEstimated() ? "about " : "");
const documentCount = (count) => about() + whole(count);
const estimateSign = () => (areCountsEstimated() ? "≈\u00a0" : "");

const estimatesNote = (kind = "") => corpus && areCountsEstimated() && el("p", { class: `note estimates ${kind}` },
  `Counts of documents are now estimates, since ${hasMentions ? "a document that mentions two merged topics counts twice here"
    : "a merge or a drop can give a document another largest topic"}. `
  + "For the exact counts, which the sheet will have, ", linkTo({ tab: "edits" }, "link", "apply your edits"), ".");

const isPartial = (partial, at) => partial.some(([place]) => place === at);

// In a packed list, -n stands for n zeros.
function addPackedCounts(packed, sums, sign = 1) {
  let at = 0;
  for (const each of packed) {
    if (each < 0) at -= each;
    else sums[at++] += sign * each;
  }
}

// `groups` is periods or categories, with their `documents` and `counts`. The documents of dropped
// topics leave the sizes, as they do in an edited model's report, unless `kept` is such a topic or
// they may mention another.
function countsOnShow(groups, kept = null) {
  const shown = new Set(byShare.flatMap(({ parts }) => parts));
  if (kept != null) topics[kept].parts.forEach((part) => shown.add(part));
  const sizes = [...groups.documents];
  if (!hasMentions) groups.counts.forEach((packed, part) => shown.has(part) || addPackedCounts(packed, sizes, -1));
  function of(number) {
    const counts = sizes.map(() => 0);
    for (const part of topics[number].parts) addPackedCounts(groups.counts[part], counts);
    return counts.map((count, at) => Math.min(count, sizes[at]));
  }
  return { sizes, of, without: groups.withoutTopic, dropped: total(groups.documents) - total(sizes) };
}

function leftOutNote(breakdown, dropped) {
  const parts = Object.entries(breakdown.leftOut).map(([why, rows]) => `${counted(rows, "row")} with ${why}`);
  const without = total(breakdown.withoutTopic);
  if (without) parts.push(breakdown.overlaps ? `the rows with no ${noun} (${whole(withoutTopic)} in all)` : `${counted(without, "row")} with no ${noun}`);
  if (dropped && !breakdown.overlaps) parts.push(`${about()}${counted(dropped, "document")} of dropped topics`);
  else if (dropped) parts.push("the documents of dropped topics");
  return parts.length > 0 && el("p", { class: "note left-out" }, `Left out: ${parts.join("; ")}.`);
}

function partialNote({ partial, labels }) {
  const sentences = partial.map(([at, how]) => `${labels[at]} is partial, since the times ${how}.`);
  return partial.length > 0 && el("p", { class: "note partial" }, sentences.join(" "));
}

const periodNames = ({ labels, partial }) =>
  labels.map((label, at) => label + (isPartial(partial, at) ? " (partial)" : ""));
