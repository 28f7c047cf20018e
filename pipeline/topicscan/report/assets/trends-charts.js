// Charts of a topic's share of the documents, period by period.

function sharePoints(counts, sizes) {
  const { labels, partial } = corpus.periods;
  const { isThin } = thinGroups(sizes);
  return labels.map((label, at) => {
    const [count, size] = [counts[at], sizes[at]];
    if (!size) return { x: at, y: null, label };
    return {
      x: at,
      y: count / size,
      label,
      range: shareInterval(count, size),
      isApart: isThin[at],
      kind: isThin[at] || partial.some(([place]) => place === at) ? "thin" : "",
      tip: `${label}: ${sampleInWords([count, size])}`,
    };
  });
}

// Thin periods do not set the scale. The usual periods' intervals do, so that noise looks small.
function highestShare(counts, sizes) {
  const { usual, isThin } = thinGroups(sizes);
  return largest(sizes.map((size, at) => {
    if (size && size >= usual / 2) return shareInterval(counts[at], size)[1];
    return isThin[at] ? 0 : counts[at] / size;
  }));
}

function shareChart(description, counts, sizes, height, highest = highestShare(counts, sizes)) {
  if (!total(sizes)) return note("There are no documents.");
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
    const isApart = partial.some(([place]) => place === at); // Its count would look like a fall.
    const tip = `${label}: ${counted(sizes[at], "document")}`;
    return { x: at, y: sizes[at], label, isApart, kind: isApart ? "thin" : "", tip };
  });
  const format = (count) => count.toLocaleString("en");
  return lineChart(points, { height: 110, fromZero: true, highest: Math.max(2, largest(sizes)), format, description: "Documents" });
}

// `allSizes` has the periods' sizes for each chart that it explains.
function sharesExplained(...allSizes) {
  const { column, step, partial } = corpus.periods;
  const hasThin = allSizes.some((sizes) => thinGroups(sizes).isThin.some((isThin, at) => isThin && sizes[at]));
  const hollow = [hasThin && "has few documents", partial.length > 0 && "is partial"].filter(Boolean);
  return `Share of the documents, by ${step} of “${column}”. The band is the 95% interval, and the dashed line the overall share.`
    + (hollow.length ? ` A hollow point's period ${hollow.join(" or ")}.` : "")
    + (hasThin ? " An arrow stands for such a point above the scale." : "");
}
