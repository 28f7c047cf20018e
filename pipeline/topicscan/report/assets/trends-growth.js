// What grew? Each topic's share of the documents, in two stretches of time. report/trends.py does
// the same sums for the console, and says why a change must hold at a fixed mix and without copies.

const LEAST_COVERED = 0.5;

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
const stretchName = ({ labels, lastDays }, [first, last]) =>
  [...new Set([labels[first], (lastDays ?? labels)[last]])].join(" – ");

// The period that has most of a topic's documents in a stretch, and few of all the documents.
function burstIn(counts, sizes, stretch) {
  const own = inStretch(counts, stretch);
  const at = stretch[0] + own.indexOf(largest(own));
  return counts[at] > total(own) / 2 && sizes[at] < total(inStretch(sizes, stretch)) / 4 ? at : null;
}

// Gives a function from a topic to its samples [before, after]: with the copies, and without them.
function samplesIn(groups, { before, after }) {
  const shown = [groups, groups.copies].map((each) => each && countsOnShow(each));
  const sums = (values) => [before, after].map((stretch) => total(inStretch(values, stretch)));
  const sizes = shown.map((each) => (each ? sums(each.sizes) : [0, 0]));
  return (topic) => {
    const [all, copies] = shown.map((each, at) => (each ? sums(each.of(topic)) : [0, 0]).map((count, side) => [count, sizes[at][side]]));
    return [all, samplesLess(all, copies)];
  };
}

const samplesLess = (first, second) => first.map((sample, side) => sample.map((each, at) => Math.max(0, each - second[side][at])));

// The columns that can be held fixed. Each gives a topic's strata, of which the last has the other rows.
function mixesOf({ columns = [] }, comparison, ofAll) {
  return columns.filter(({ overTime, overlaps }) => overTime.length && !overlaps).map(({ column, overTime }) => {
    const named = overTime.map((groups) => samplesIn(groups, comparison));
    function strataOf(topic) {
      const own = named.map((of) => of(topic));
      return ofAll(topic).map((all, way) => own.map((each) => each[way]))
        .map((strata, way) => [...strata, strata.reduce(samplesLess, ofAll(topic)[way])]);
    }
    return { column, strataOf };
  }).filter(({ strataOf }) => {
    const sizes = strataOf(byShare[0].topic)[0].map((samples) => samples.map(([, size]) => size));
    const shared = sizes.filter((both) => Math.min(...both) >= FEW_DOCUMENTS);
    const sum = (strata, side) => total(strata.map((both) => both[side]));
    return [0, 1].some((side) => sum(shared, side) >= LEAST_COVERED * sum(sizes, side));
  });
}

// The change without copies, at the mix that bears it out least. Its chance is the worst of all ways.
function weakestChange(topic, mixes) {
  const ways = mixes.map(({ column, strataOf }) => strataOf(topic).map((strata) => ({ column, ...changeWithin(strata) })));
  const weakest = ways.map(([, distinct]) => distinct).reduce((first, second) => (second.chance > first.chance ? second : first));
  const agree = ways.flat().every(({ change }) => Math.sign(change) === Math.sign(weakest.change));
  return { ...weakest, chance: agree ? largest(ways.flat().map(({ chance }) => chance)) : 1 };
}

// For the topics on show, the greatest rise first. Null if a stretch has no documents.
function changesOf(subset, comparison) {
  const ofAll = samplesIn(subset.groups, comparison);
  if (ofAll(byShare[0].topic)[0].some(([, size]) => !size)) return null;
  const mixes = mixesOf(subset, comparison, ofAll);
  if (!mixes.length) mixes.push({ strataOf: (topic) => ofAll(topic).map((samples) => [samples]) });
  const [plain, distinct] = [0, 1].map((way) => byShare.map(({ topic }) => {
    const samples = ofAll(topic)[way];
    return { ...changeWithin([samples]), samples };
  }));
  const tested = byShare.map(({ topic }, at) => ({ ...weakestChange(topic, mixes), samples: distinct[at].samples }));
  const [seeming, directions] = [plain, tested].map(clearDirections);
  const { sizes, of } = countsOnShow(subset.groups);
  return byShare.map(({ topic }, at) => {
    const { change, samples: [before, after] } = plain[at];
    const isExplained = (by) => seeming[at] && !directions[at] && 2 * by[at].change * change < change ** 2;
    return {
      ...tested[at], topic, before, after,
      direction: directions[at],
      cause: isExplained(distinct) ? "copies" : isExplained(tested) ? "mix" : null,
      copies: [before, after].map(([count], side) => count - distinct[at].samples[side][0]),
      burst: burstIn(of(topic), sizes, change > 0 ? comparison.after : comparison.before),
    };
  }).sort((a, b) => b.change - a.change);
}

function signedPoints(change) {
  const digits = change && Math.abs(change) < 0.000995 ? 2 : 1;
  return `${change < 0 ? "−" : change > 0 ? "+" : ""}${Math.abs(100 * change).toFixed(digits)}`;
}

const changeVerdict = ({ direction, cause, column }) =>
  ({ mix: `Due to the mix of ${column}`, copies: "Due to copies" })[cause] ?? ["Falling", "No clear change", "Rising"][direction + 1];
const intervalInWords = ({ interval }) => interval.map(signedPoints).join(" to ");
const sampleInWords = ([count, size]) => `${percent(count / size)} (${documentCount(count)} of ${whole(size)})`;

function changeInWords(each, labels) {
  const isBurst = each.direction !== 0 && each.burst != null;
  const copies = total(each.copies);
  const held = [copies > 0 && "near copies counted once", each.column && `a fixed mix of “${each.column}”`].filter(Boolean);
  return `From ${sampleInWords(each.before)} to ${sampleInWords(each.after)}. `
    + (copies ? `Near copies of other documents are ${whole(each.copies[0])} of the earlier and ${whole(each.copies[1])} of the later. ` : "")
    + (held.length ? `With ${inWords(held)}, the change is ${signedPoints(each.change)} points. ` : "")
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

// The changes that only seem to be.
function seemingList(changes, labels) {
  const seeming = changes.filter(({ cause }) => cause);
  const list = el("ol", { class: "changes seeming" });
  const more = inLots(seeming, 10, list, (each) => el("li", { "data-topic": each.topic },
    topicLink(each.topic), el("b", {}, changeVerdict(each)), note(changeInWords(each, labels))));
  return seeming.length > 0 && el("div", { class: "change-column" },
    el("h3", {}, `Changed for another reason (${whole(seeming.length)})`), list, more);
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
    !rising.length && !falling.length && ` No ${noun}'s share changed by more than chance${changes.some(({ cause }) => cause) ? ", the mix or copies" : ""} can explain.`);
}

// `subset` has the counts by the periods of `timeline`: of all the documents, or of one category's.
function growthOf(timeline, subset, comparison) {
  const names = [comparison.before, comparison.after].map((each) => stretchName(timeline, each));
  if (comparison.before[1] >= comparison.after[0]) return note("Choose a later stretch that starts after the earlier one ends.");
  const changes = changesOf(subset, comparison);
  if (!changes) return note(`${names.join(" and ")} cannot be compared, since one of them has no documents.`);
  const rising = changes.filter((each) => each.direction > 0);
  const falling = changes.filter((each) => each.direction < 0).reverse();
  const widest = largest([...rising, ...falling].flatMap((each) => each.interval.map(Math.abs)));
  return [
    growthSummary(changes, rising, falling, names),
    rising.length + falling.length > 0 && el("div", { class: "change-columns" },
      changesList("rising", rising, timeline.labels, widest),
      changesList("falling", falling, timeline.labels, widest)),
    seemingList(changes, timeline.labels),
    note("A change is in percentage points of the documents, so more documents in all make no rise. "
      + `A ${noun} is named if it has at least ${FEW_DOCUMENTS} documents where it is larger, and its change `
      + `passes a test that allows for looking at ${counted(changes.length, noun, nouns)} at once.`),
    onDemand(`The change of every ${noun}`, () => allChangesTable(changes)),
  ];
}
