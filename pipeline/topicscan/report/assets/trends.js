// Topics over time and by category: the cards of one topic, and the tab with them all.

const hasTrends = Boolean(corpus?.periods || corpus?.categories);
const categoryColumns = corpus?.categories ?? [];
// With no column of times, a column of periods can still say what grew.
const trendTimeline = corpus?.periods ?? categoryColumns.find((each) => each.inTime && !each.overlaps);
const trendComparisons = trendTimeline ? comparisonsOf(trendTimeline) : [];
const trendChoice = { comparison: 0, among: 0 }; // It outlasts a visit to another tab.

// The sets of documents that are counted by period: all of them, and the larger categories.
const trendSubsets = [
  { name: "All documents", groups: trendTimeline },
  ...categoryColumns.flatMap(({ column, labels, overTime }) =>
    overTime.map((groups) => ({ name: `${column}: ${labels[groups.at]}`, groups }))),
];

function countingNote() {
  return el("p", { class: "note counting" },
    `A document counts once, for its ${hasClasses ? "most probable class" : "largest topic"}.`,
    corpus.where && [" Only the rows where ", el("code", {}, corpus.where), " are counted."]);
}

// Periods and numbers keep their order, with "(all others)" last.
function categoryOrder({ labels, inTime }) {
  if (inTime) return [...labels.keys()];
  const isRest = (at) => labels[at] === "(all others)";
  return [...labels.keys()].sort((a, b) => isRest(a) - isRest(b)
    || (areNumbers(labels) ? labels[a] - labels[b] : labels[a].localeCompare(labels[b], "en", { numeric: true })));
}

// "3.10" is a version, which comes after "3.9".
const areNumbers = (labels) =>
  labels.every((label) => label === "(all others)" || /^-?\d+(\.(0|\d*[1-9]))?$/.test(label));

const overlapNote = ({ overlaps }) => overlaps && note("A document counts in each of its categories.");

function topicChangeNote(topic) {
  const [halves] = trendComparisons;
  const change = halves && changesOf(trendTimeline, halves)?.find((each) => each.topic === topic);
  if (!change) return null;
  const [earlier, later] = [halves.before, halves.after].map((each) => stretchName(trendTimeline.labels, each));
  return el("p", { class: "topic-change" }, el("b", {}, changeVerdict(change)),
    `: ${signedPoints(change.change)} points in ${later}, against ${earlier}. `,
    changeInWords(change, trendTimeline.labels));
}

function periodsCard(topic) {
  const { periods } = corpus;
  const { sizes, of, dropped } = countsOnShow(periods, topic);
  const [counts, description] = [of(topic), `${titleOf(topic)} over time`];
  return card("Over time", sharesExplained(sizes),
    topicChangeNote(topic),
    shareChart(description, counts, sizes, 230),
    countingNote(), partialNote(periods), leftOutNote(periods, dropped),
    onDemand("The numbers", () => sharesTable(description, "Period", periodNames(periods), counts, sizes)));
}

function categoryBars(breakdown, topic) {
  const { column, labels, inTime } = breakdown;
  const { sizes, of, dropped } = countsOnShow(breakdown, topic);
  const counts = of(topic);
  const intervals = sizes.map((size, at) => (size ? shareInterval(counts[at], size) : [0, 0]));
  const shares = sizes.map((size, at) => (size ? counts[at] / size : 0));
  const keepsOrder = inTime || areNumbers(labels);
  // By the interval's low end, so that one document out of one does not lead.
  const order = keepsOrder ? categoryOrder(breakdown)
    : [...labels.keys()].sort((a, b) => intervals[b][0] - intervals[a][0]);
  const { isThin } = thinGroups(sizes);
  const widest = largest(intervals.map(([, high], at) => (isThin[at] ? 0 : high))) || 1;
  const place = (share) => `${100 * Math.min(1, share / widest)}%`;
  const bars = el("div", { class: "category-bars" });
  const more = inLots(order, keepsOrder ? 24 : 10, bars, (at) => el("div", {},
    el("bdi", {}, labels[at]),
    el("span", { class: `change-bar${isThin[at] ? " thin" : ""}`, "aria-hidden": true },
      el("span", { style: { width: place(shares[at]) } }),
      el("span", { class: "whisker", style: { left: place(intervals[at][0]), right: `calc(100% - ${place(intervals[at][1])})` } })),
    el("span", { class: "note number" }, sizes[at] ? sampleInWords([counts[at], sizes[at]]) : "no documents")));
  const hasThin = isThin.some((each, at) => each && counts[at]);
  const description = `${titleOf(topic)} by ${column}`;
  return card(`By ${column}`,
    `Share of the documents, with its 95% interval.${hasThin ? " A hollow bar's group has few documents." : ""}`,
    breakdown === trendTimeline && topicChangeNote(topic),
    bars, more, overlapNote(breakdown), leftOutNote(breakdown, dropped),
    onDemand("The numbers", () => sharesTable(description, column, labels, counts, sizes)));
}

function uncrossedNote({ column, labels, overTime }) {
  if (!corpus.periods || overTime.length === labels.length) return null;
  const which = overTime.length > 1 ? `Only the ${whole(overTime.length)} largest values of “${column}” are`
    : overTime.length ? `Only the largest value of “${column}” is` : `No value of “${column}” is`;
  return note(`${which} counted by period. For another, make a report with --where.`);
}

function categoriesOverTimeCard(breakdown, topic) {
  const { column, labels, overTime } = breakdown;
  const order = categoryOrder(breakdown);
  const series = overTime.map((groups) => {
    const { sizes, of } = countsOnShow(groups, topic);
    return { at: groups.at, label: labels[groups.at], sizes, counts: of(topic) };
  }).sort((a, b) => (breakdown.inTime ? order.indexOf(a.at) - order.indexOf(b.at) : total(b.sizes) - total(a.sizes)));
  const charted = series.filter(({ sizes }) => canBeCharted(sizes));
  const highest = largest(charted.map(({ counts, sizes }) => highestShare(counts, sizes)));
  const uncharted = series.length - charted.length;
  const grid = el("div", { class: "trend-multiples" });
  const more = inLots(charted, 6, grid, ({ label, counts, sizes }) => el("div", {},
    el("p", {}, el("b", {}, el("bdi", {}, label)), " ",
      el("span", { class: "note" }, sampleInWords([total(counts), total(sizes)]))),
    shareChart(`${titleOf(topic)} over time, in ${label}`, counts, sizes, 110, highest)));
  const made = card(`Over time, by ${column}`,
    `${sharesExplained(...charted.map(({ sizes }) => sizes))} The charts have one scale.`,
    grid, more,
    uncharted > 0 && note(`${counted(uncharted, "value has", "values have")} under ${FEW_DOCUMENTS} documents `
      + "in every period, and so no chart. The numbers have them all."),
    uncrossedNote(breakdown),
    onDemand("The numbers", () => pinnedTable(`${titleOf(topic)} by period and ${column}`, column,
      periodNames(corpus.periods), series,
      ({ label, counts, sizes }) => [el("bdi", {}, label), heatCells(counts, sizes, true)])));
  made.classList.add("whole-row");
  return made;
}

// All of one topic's trends, as a list of cards.
function topicTrendCards(topic) {
  if (!hasTrends) return [];
  const crossed = categoryColumns.filter(({ overTime }) => overTime.length);
  return present([
    corpus.periods && periodsCard(topic),
    categoryColumns.map((each) => categoryBars(each, topic)),
    crossed.map((each) => categoriesOverTimeCard(each, topic)),
  ]);
}

function allPeriodsCards({ name, groups }) {
  const { periods } = corpus;
  const shown = countsOnShow(groups);
  const among = groups === periods ? "" : ` (${name})`;
  const grid = el("div", { class: "trend-multiples" },
    el("div", {}, el("b", {}, "Documents"), documentsChart(shown.sizes)));
  const more = !canBeCharted(shown.sizes) ? tooFewNote() : inLots(byShare, 23, grid, ({ topic }) => el("div", {},
    topicLink(topic), shareChart(`${titleOf(topic)} over time`, shown.of(topic), shown.sizes, 110)));
  const title = `By ${periods.step} of ${periods.column}${among}`;
  return [
    card(`Over time${among}`, `${sharesExplained(shown.sizes)} Each chart has its own scale.`, grid, more),
    card(title, `Documents, and their share of the period. ${SHADES_EXPLAINED}`,
      topicsByGroups(title, periodNames(periods), shown)),
  ];
}

function allCategoriesCard(breakdown) {
  const [shown, title] = [countsOnShow(breakdown), `By ${breakdown.column}`];
  return card(title, `Documents, and their share of the column. ${SHADES_EXPLAINED}`,
    topicsByGroups(title, breakdown.labels, shown, categoryOrder(breakdown)),
    breakdown !== trendTimeline && [!trendTimeline && countingNote(), leftOutNote(breakdown, shown.dropped)],
    overlapNote(breakdown), uncrossedNote(breakdown));
}

function trendChooser(label, key, options, redraw) {
  function onchange(event) {
    trendChoice[key] = event.target.selectedIndex;
    redraw();
  }
  const select = el("select", { id: `trend-${key}`, onchange }, options.map(({ name }) => el("option", {}, name)));
  select.selectedIndex = trendChoice[key];
  return options.length > 1 && el("label", {}, el("span", {}, label), select);
}

// A choice redraws only what follows from it, so that the focus stays where it is.
function timelineCards() {
  const growth = el("div", { id: "growth", class: "trend-parts" });
  const byPeriod = corpus.periods && el("div", { id: "by-period", class: "stack" });
  function drawGrowth() {
    const comparison = trendComparisons[trendChoice.comparison];
    refill(growth, comparison
      ? growthOf(trendTimeline, trendSubsets[trendChoice.among].groups, comparison)
      : note("The documents are in fewer than two periods, so there is nothing to compare."));
  }
  function drawAll() {
    drawGrowth();
    byPeriod?.replaceChildren(...allPeriodsCards(trendSubsets[trendChoice.among]));
  }
  drawAll();
  const choosers = present([
    trendChooser("Compare", "comparison", trendComparisons, drawGrowth),
    trendChooser("Among", "among", trendSubsets, drawAll),
  ]);
  return [
    card("What grew?", null, choosers.length > 0 && el("div", { class: "trend-choosers" }, choosers), growth,
      el("div", {}, countingNote(), partialNote(trendTimeline),
        leftOutNote(trendTimeline, countsOnShow(trendTimeline).dropped))),
    byPeriod,
  ];
}

function trendsView() {
  return el("div", { class: "stack" },
    estimatesNote("warning"), trendTimeline && timelineCards(), categoryColumns.map(allCategoriesCard));
}
