// Topics over time and by category: the cards of one topic, and the tab with them all.

const hasTrends = Boolean(corpus?.periods || corpus?.categories);
const categoryColumns = corpus?.categories ?? [];
// With no column of times, a column of periods can still say what grew.
const trendTimeline = corpus?.periods ?? categoryColumns.find((each) => each.inTime && !each.overlaps && !each.isCycle);
const trendComparisons = trendTimeline ? comparisonsOf(trendTimeline) : [];
const chosenComparison = () => state.stretches ?? trendComparisons[0];

// The sets of documents that are counted by period: all of them, and the larger categories.
const trendSubsets = [
  { name: "All documents", groups: trendTimeline, columns: categoryColumns },
  ...categoryColumns.flatMap(({ column, labels, overTime }) =>
    overTime.map((groups) => ({ name: `${column}: ${labels[groups.at]}`, groups }))),
];

function countingNote() {
  return el("p", { class: "note counting" },
    `A document counts once, for ${hasMentions ? "each topic that it mentions" : hasClasses ? "its most probable class" : "its largest topic"}.`,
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
  const [compared, subset] = [chosenComparison(), trendSubsets[state.among]];
  const change = compared?.before[1] < compared?.after[0] && changesOf(subset, compared)?.find((each) => each.topic === topic);
  if (!change) return null;
  const [earlier, later] = [compared.before, compared.after].map((each) => stretchName(trendTimeline, each));
  return el("p", { class: "topic-change" }, el("b", {}, changeVerdict(change)),
    ` in ${later}, against ${earlier}${state.among ? `, among ${subset.name}` : ""}. `,
    changeInWords(change, trendTimeline.labels), " ", linkTo({ tab: "trends" }, "link", "Compare other stretches"));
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

function trendChooser(label, id, options, choose) {
  const onchange = (event) => choose(event.target.selectedIndex);
  return el("label", {}, el("span", {}, label), el("select", { id: `trend-${id}`, onchange }, options.map((name) => el("option", {}, name))));
}

// The reader's own stretches. The end of one follows its start, so that it is never empty.
function stretchChoosers(choose) {
  const { labels, lastDays, inTime } = trendTimeline;
  return [["before", "Earlier stretch from"], ["after", "Later stretch from"]].map(([side, title]) => [0, 1].map((end) =>
    trendChooser(end ? "to" : title, `${side}-${end}`, ((end && lastDays) || labels).slice(0, inTime), (at) => {
      const { before, after } = chosenComparison();
      const [first, last] = { before, after }[side];
      choose({ stretches: { before, after, [side]: end ? [Math.min(first, at), at] : [at, Math.max(last, at)] } });
    })));
}

function showChoices(holder) {
  const compared = chosenComparison();
  const show = (id, index) => Object.assign(holder.querySelector(`#trend-${id}`) ?? {}, { selectedIndex: index });
  show("among", state.among);
  if (!compared) return;
  const usual = trendComparisons.findIndex(({ before, after }) => `${[before, after]}` === `${[compared.before, compared.after]}`);
  show("comparison", usual < 0 ? trendComparisons.length : usual);
  for (const side of ["before", "after"]) compared[side].forEach((at, end) => show(`${side}-${end}`, at));
}

// A choice redraws only what follows from it, so that the focus stays where it is.
function timelineCards() {
  const growth = el("div", { id: "growth", class: "trend-parts" });
  const byPeriod = corpus.periods && el("div", { id: "by-period", class: "stack" });
  function draw(drawsPeriods) {
    showChoices(choosers);
    refill(growth, trendComparisons.length
      ? growthOf(trendTimeline, trendSubsets[state.among], chosenComparison())
      : note("The documents are in fewer than two periods, so there is nothing to compare."));
    if (drawsPeriods) byPeriod?.replaceChildren(...allPeriodsCards(trendSubsets[state.among]));
  }
  function choose(choice) {
    Object.assign(state, choice);
    writeAddress(true);
    draw("among" in choice);
  }
  const choosers = el("div", { class: "trend-parts" },
    el("div", { class: "trend-choosers" },
      trendComparisons.length > 0 && trendChooser("Compare", "comparison", [...trendComparisons.map(({ name }) => name), "The stretches below"],
        (at) => choose({ stretches: at ? trendComparisons[at] ?? chosenComparison() : null })),
      trendSubsets.length > 1 && trendChooser("Among", "among", trendSubsets.map(({ name }) => name), (among) => choose({ among }))),
    trendComparisons.length > 0 && stretchChoosers(choose).map((both) => el("div", { class: "trend-choosers" }, both)));
  draw(true);
  return [
    card("What grew?", null, choosers, growth,
      el("div", {}, countingNote(), partialNote(trendTimeline),
        leftOutNote(trendTimeline, countsOnShow(trendTimeline).dropped))),
    byPeriod,
  ];
}

function trendsView() {
  return el("div", { class: "stack" },
    estimatesNote("warning"), trendTimeline && timelineCards(), categoryColumns.map(allCategoriesCard));
}
