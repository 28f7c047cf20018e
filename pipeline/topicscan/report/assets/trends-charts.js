// Charts of a topic's share of the documents, period by period.

function sharePoints(counts, sizes) {
  const { labels, partial } = corpus.periods;
  const { isThin } = thinGroups(sizes);
  return labels.map((label, at) => {
    const [count, size] = [counts[at], sizes[at]];
    if (isThin[at]) return { x: at, y: null, label, isWithheld: size > 0 };
    return {
      x: at,
      y: count / size,
      label,
      range: shareInterval(count, size),
      kind: isPartial(partial, at) ? "thin" : "",
      tip: `${label}: ${sampleInWords([count, size])}`,
    };
  });
}

// The scale holds the usual periods' intervals too, so that noise looks small.
function highestShare(counts, sizes) {
  const { usual, isThin } = thinGroups(sizes);
  return largest(sizes.map((size, at) => {
    if (isThin[at]) return 0;
    return size >= usual / 2 ? shareInterval(counts[at], size)[1] : counts[at] / size;
  }));
}

const canBeCharted = (sizes) => largest(sizes) >= FEW_DOCUMENTS;
const tooFewNote = () => note(`No period has ${FEW_DOCUMENTS} documents, so there is no chart. A longer --time-step may give one.`);

function shareChart(description, counts, sizes, height, highest = highestShare(counts, sizes)) {
  if (!canBeCharted(sizes)) return tooFewNote();
  return lineChart(sharePoints(counts, sizes), {
    height,
    highest,
    fromZero: true,
    mean: total(counts) / total(sizes),
    format: (share) => `${+(100 * share).toPrecision(6)}%`,
    description,
  });
}

function documentsChart(sizes) {
  const { labels, partial } = corpus.periods;
  const points = labels.map((label, at) => {
    const isApart = isPartial(partial, at); // Its count would look like a fall.
    const tip = `${label}: ${about()}${counted(sizes[at], "document")}`;
    return { x: at, y: sizes[at], label, isApart, kind: isApart ? "thin" : "", tip };
  });
  const format = (count) => count.toLocaleString("en");
  return lineChart(points, { height: 110, fromZero: true, highest: Math.max(2, largest(sizes)), format, description: "Documents" });
}

// `allSizes` has the periods' sizes for each chart that it explains.
function sharesExplained(...allSizes) {
  const { column, step, partial } = corpus.periods;
  const hasThin = allSizes.some((sizes) => thinGroups(sizes).isThin.some((isThin, at) => isThin && sizes[at]));
  return `Share of the documents, by ${step} of “${column}”. The band is the 95% interval, and the dashed line the overall share.`
    + (partial.length ? " A hollow point is a partial period." : "")
    + (hasThin ? " A cross is a period with too few documents to chart." : "");
}
