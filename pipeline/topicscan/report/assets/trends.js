// Shares over time and by category: of one topic, and of all.

const FEW_DOCUMENTS = 10;
const MEAN_SHARE = hasClasses ? "Mean predicted probability" : "Mean share of a document";

function leftOut({ leftOut: counts }) {
  const parts = Object.entries(counts).map(([why, rows]) => `${counted(rows, "row")} with ${why}`);
  return parts.length > 0 && el("p", { class: "note left-out" }, `Left out: ${parts.join("; ")}.`);
}

function periodChart(topic, height) {
  const { labels, documents, byTopic } = corpus.periods;
  const points = labels.map((label, at) => ({
    x: at,
    y: byTopic[topic][at],
    label,
    kind: documents[at] < FEW_DOCUMENTS ? "thin" : "",
    tip: `${label}: ${percent(byTopic[topic][at])}, in ${counted(documents[at], "document")}`,
  }));
  return lineChart(points, {
    height,
    fromZero: true,
    mean: corpus.shares[topic],
    format: (share) => `${+(100 * share).toPrecision(6)}%`,
    description: `${titleOf(topic)} over time`,
  });
}

function periodsExplained() {
  const { column, step, documents } = corpus.periods;
  const isThin = documents.some((count) => count > 0 && count < FEW_DOCUMENTS);
  return `${MEAN_SHARE}, by ${step} of “${column}”. The dashed line is the overall mean.`
    + (isThin ? ` A hollow point has under ${FEW_DOCUMENTS} documents.` : "");
}

function periodsCard(topic) {
  return card("Over time", periodsExplained(), periodChart(topic, 230), leftOut(corpus.periods));
}

function categoriesCard(topic) {
  const { column, labels, documents, byTopic } = corpus.categories;
  const shares = byTopic[topic];
  const order = [...labels.keys()].sort((a, b) => shares[b] - shares[a]);
  const bars = el("div", { class: "bars", id: "categories" });
  const more = inLots(order, 10, bars, (at) => fill(new DocumentFragment(), {}, [
    clipped(labels[at]),
    bar(shares[at] / (largest(shares) || 1)),
    el("span", { class: "note number", title: counted(documents[at], "document") }, percent(shares[at])),
  ]));
  return card(`By ${column}`, `${MEAN_SHARE}.`, bars, more, leftOut(corpus.categories));
}

function allPeriodsCard() {
  const { labels, documents } = corpus.periods;
  const sizes = labels.map((label, at) =>
    ({ x: at, y: documents[at], label, tip: `${label}: ${counted(documents[at], "document")}` }));
  const options = { height: 110, fromZero: true, format: (count) => count.toLocaleString("en") };
  const grid = el("div", { class: "multiples" },
    el("div", {}, el("b", {}, "Documents"), lineChart(sizes, { ...options, description: "Documents" })));
  const more = inLots(byShare, 23, grid,
    ({ topic }) => el("div", {}, topicLink(topic), periodChart(topic, 110)));
  return card("Over time", `${periodsExplained()} Each chart has its own scale.`,
    leftOut(corpus.periods), grid, more);
}

function heatTable() {
  const { column, labels, documents, byTopic } = corpus.categories;
  const darkest = largest(byTopic.map(largest)) || 1;
  const [least, decimals] = topics.length > 100 ? [0.05, 1] : [0.5, 0];
  function heatCell(share, at) {
    const depth = Math.sqrt((share ?? 0) / darkest);
    return el("td", {
      class: "number",
      title: `${labels[at]}: ${percent(share)}, in ${counted(documents[at], "document")}`,
      style: { background: `rgb(36 88 179 / ${depth ** 1.4})`, color: depth > 0.72 ? "white" : "" },
    }, 100 * share >= least && (100 * share).toFixed(decimals));
  }
  const isRest = (at) => labels[at] === "(all others)";
  const order = [...labels.keys()].sort((a, b) =>
    isRest(a) - isRest(b) || labels[a].localeCompare(labels[b], "en", { numeric: true }));
  const isCrowded = total(labels.map((label) => label.length + 3)) > 130;
  return card(`By ${column}`, `${MEAN_SHARE}, in percent. A blank is under ${least}.`,
    leftOut(corpus.categories),
    table([head(capital(noun)), order.map((at) => head(clipped(labels[at])))], byShare,
      ({ topic }) => [cell(topicLink(topic)), order.map((at) => heatCell(byTopic[topic][at], at))],
      isCrowded ? "heat upright" : "heat"));
}

function trendsView() {
  return el("div", { class: "stack" },
    corpus.periods && allPeriodsCard(), corpus.categories && heatTable());
}
