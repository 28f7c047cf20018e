// What grew? Each topic's share of the documents, in two stretches of time.

const STEPS_IN_A_YEAR = { week: 52, month: 12, quarter: 4 };

// Each has a name, and the first and last period of `before` and of `after`.
function comparisonsOf({ documents, inTime, partial, step }) {
  const sizes = documents.slice(0, inTime);
  if (sizes.filter(Boolean).length < 2) return [];
  const isWhole = (at) => !isPartial(partial, at);
  const [first, last] = [isWhole(0) ? 0 : 1, inTime - (isWhole(inTime - 1) ? 1 : 2)];
  const all = total(sizes);
  let passed = 0;
  const imbalances = sizes.slice(0, -1).map((size) => Math.abs(2 * (passed += size) - all));
  const cut = imbalances.indexOf(Math.min(...imbalances));
  const year = STEPS_IN_A_YEAR[step];
  const latest = `The last ${step ? "whole " : ""}${step?.includes(" ") ? "period" : step ?? "period"}`;
  const comparison = (name, before, after) => ({ name, before, after });
  return [
    comparison("The later half with the earlier", [0, cut], [cut + 1, inTime - 1]),
    last - 2 * year + 1 >= first && comparison(`The last ${year} whole ${step}s with the ${year} before`,
      [last - 2 * year + 1, last - year], [last - year + 1, last]),
    last > first && comparison(`${latest} with the one before`, [last - 1, last - 1], [last, last]),
    last - year >= first && comparison(`${latest} with a year before`, [last - year, last - year], [last, last]),
    last > 1 && comparison(`${latest} with all before`, [0, last - 1], [last, last]),
  ].filter(Boolean);
}

const inStretch = (values, [first, last]) => values.slice(first, last + 1);
const stretchName = (labels, [first, last]) =>
  (first === last ? labels[first] : `${labels[first]} – ${labels[last]}`);

// The period that has most of a topic's documents in a stretch, and few of all the documents.
function burstIn(counts, sizes, stretch) {
  const own = inStretch(counts, stretch);
  const at = stretch[0] + own.indexOf(largest(own));
  return counts[at] > total(own) / 2 && sizes[at] < total(inStretch(sizes, stretch)) / 4 ? at : null;
}

// For the topics on show, the greatest rise first. Null if a stretch has no documents.
function changesOf(groups, { before, after }) {
  const { sizes, of } = countsOnShow(groups);
  const [earlier, later] = [before, after].map((stretch) => total(inStretch(sizes, stretch)));
  if (!earlier || !later) return null;
  const pairs = byShare.map(({ topic }) => {
    const counts = of(topic);
    const [first, second] = [before, after].map((stretch) => total(inStretch(counts, stretch)));
    const burst = burstIn(counts, sizes, second / later > first / earlier ? after : before);
    return { topic, before: [first, earlier], after: [second, later], burst };
  });
  return judgedChanges(pairs).sort((a, b) => b.change - a.change);
}

function signedPoints(change) {
  const digits = change && Math.abs(change) < 0.000995 ? 2 : 1;
  return `${change < 0 ? "−" : change > 0 ? "+" : ""}${Math.abs(100 * change).toFixed(digits)}`;
}

const changeVerdict = ({ direction }) => ["Falling", "No clear change", "Rising"][direction + 1];
const intervalInWords = ({ interval }) => interval.map(signedPoints).join(" to ");
const sampleInWords = ([count, size]) => `${percent(count / size)} (${documentCount(count)} of ${whole(size)})`;

function changeInWords(each, labels) {
  const isBurst = each.direction !== 0 && each.burst != null;
  return `From ${sampleInWords(each.before)} to ${sampleInWords(each.after)}. `
    + `The 95% interval is ${intervalInWords(each)} points.`
    + (isBurst ? ` Most of its ${each.direction > 0 ? "later" : "earlier"} documents are in ${labels[each.burst]} alone.` : "");
}

function changesList(kind, changes, labels, widest) {
  const place = (value) => `${100 * Math.abs(value) / widest}%`;
  const list = el("ol", { class: `changes ${kind}` });
  const more = inLots(changes, 10, list, (each) => {
    const [near, far] = each.interval.map(Math.abs).sort((a, b) => a - b);
    return el("li", { "data-topic": each.topic },
      topicLink(each.topic),
      el("b", { class: "number" }, `${signedPoints(each.change)} points`),
      el("span", { class: "change-bar", "aria-hidden": true },
        el("span", { style: { width: place(each.change) } }),
        el("span", { class: "whisker", style: { left: place(near), width: place(far - near) } })),
      note(changeInWords(each, labels)));
  });
  return el("div", { class: "change-column" },
    el("h3", {}, `${capital(kind)} (${whole(changes.length)})`),
    changes.length ? [list, more] : note(`No ${noun} is clearly ${kind}.`));
}

function allChangesTable(changes) {
  const columns = ["Before", "After", "Change in points", "95% interval", "Verdict"];
  return pinnedTable(`The change of each ${noun}`, capital(noun), columns, changes, (each) => [
    topicLink(each.topic),
    [sampleInWords(each.before), sampleInWords(each.after), signedPoints(each.change),
      intervalInWords(each), changeVerdict(each)].map((text) => el("td", { class: "number" }, text)),
  ]);
}

function growthSummary(changes, rising, falling, [earlier, later]) {
  const sizes = ["before", "after"].map((side) => about() + counted(changes[0][side][1], "document"));
  const leader = ([each], verb) => each && [" ", el("b", {}, nameOf(each.topic)), ` ${verb} most.`];
  return el("p", { class: "growth-summary" },
    `This compares ${later} (${sizes[1]}) with ${earlier} (${sizes[0]}).`,
    leader(rising, "grew"), leader(falling, "fell"),
    !rising.length && !falling.length && ` No ${noun}'s share changed by more than chance can explain.`);
}

// `groups` has the counts by the periods of `timeline`: of all the documents, or of one category's.
function growthOf(timeline, groups, comparison) {
  const names = [comparison.before, comparison.after].map((each) => stretchName(timeline.labels, each));
  const changes = changesOf(groups, comparison);
  if (!changes) return note(`${names.join(" and ")} cannot be compared, since one of them has no documents.`);
  const rising = changes.filter((each) => each.direction > 0);
  const falling = changes.filter((each) => each.direction < 0).reverse();
  const widest = largest([...rising, ...falling].flatMap((each) => each.interval.map(Math.abs)));
  return [
    growthSummary(changes, rising, falling, names),
    rising.length + falling.length > 0 && el("div", { class: "change-columns" },
      changesList("rising", rising, timeline.labels, widest),
      changesList("falling", falling, timeline.labels, widest)),
    note("A change is in percentage points of the documents, so more documents in all make no rise. "
      + `A ${noun} is named if it has at least ${FEW_DOCUMENTS} documents where it is larger, and its change `
      + `passes a test that allows for looking at ${counted(changes.length, noun, nouns)} at once.`),
    onDemand(`The change of every ${noun}`, () => allChangesTable(changes)),
  ];
}
