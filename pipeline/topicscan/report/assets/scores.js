// The Scores tab: each topic's mean score, and how far the mean of all rows would move without it.

const ALL_ROWS = data.topics.length; // the place of their sums, after the topics'
const LABELLED_POINTS = 8;
const ASSOCIATION = "This is an association. It does not show that a topic causes its score.";

// The 97.5th percentile of Student's t, by Fisher's series.
function studentLimit(freedom) {
  const z = Z_95;
  const terms = [(z ** 3 + z) / 4, (5 * z ** 5 + 16 * z ** 3 + 3 * z) / 96, (3 * z ** 7 + 19 * z ** 5 + 17 * z ** 3 - 15 * z) / 384];
  return z + total(terms.map((term, at) => term / freedom ** (at + 1)));
}

// `at` is 0 for the whole corpus, and from 1 on a period.
function scoreOf(parts, at = 0) {
  const [rows, sum, squares] = ["rows", "sums", "squares"].map((key) => total(parts.map((part) => corpus.scores[key][part][at])));
  const mean = rows ? sum / rows : null;
  if (rows < FEW_DOCUMENTS) return { rows, sum, mean, range: null };
  const half = studentLimit(rows - 1) * Math.sqrt(Math.max(0, squares - sum * mean) / (rows - 1) / rows);
  return { rows, sum, mean, range: [mean - half, mean + half] };
}

function effectOf(topic) {
  const [own, all] = [scoreOf(topics[topic].parts), scoreOf([ALL_ROWS])];
  return { topic, ...own, shift: own.rows < all.rows ? (all.sum - own.sum) / (all.rows - own.rows) - all.mean : null };
}

const scoreText = (value, digits = 2) =>
  (value == null ? "–" : value.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits }).replace("-", "−"));
const shiftText = (shift) => (shift > 0 ? "+" : "") + scoreText(shift, 3);
const rangeText = (range) => range?.map((end) => scoreText(end)).join(" to ") ?? "–";

function scoreChart(description, parts, height) {
  const points = corpus.periods.labels.map((label, at) => {
    const { rows, mean, range } = scoreOf(parts, at + 1);
    if (rows < FEW_DOCUMENTS) return { x: at, y: null, label, isWithheld: rows > 0 };
    return { x: at, y: mean, label, range, tip: `${label}: ${scoreText(mean)}, from ${counted(rows, "document")}` };
  });
  if (points.every(({ y }) => y == null)) return tooFewNote();
  const bounds = points.flatMap(({ range }) => range ?? []);
  const format = (value) => `${+value.toPrecision(6)}`;
  return lineChart(points, { height, lowest: Math.min(...bounds), highest: Math.max(...bounds), mean: scoreOf(parts).mean, format, description });
}

// Volume against score. The volumes are on a logarithmic scale, since a few topics are far the largest.
function volumeChart(effects, overall) {
  const [height, left] = [340, 56];
  const means = effects.map(({ mean }) => mean);
  const ticks = roundTicks(Math.min(overall, ...means), Math.max(overall, ...means), 5);
  const powers = effects.map(({ rows }) => Math.log10(rows));
  const [least, most] = [Math.floor(Math.min(...powers)), Math.floor(Math.max(...powers)) + 1];
  const y = (mean) => 14 + (height - 54) * (ticks.at(-1) - mean) / (ticks.at(-1) - ticks[0]);
  const named = [...effects].sort((a, b) => Math.abs(b.shift) - Math.abs(a.shift)).slice(0, LABELLED_POINTS);
  const holder = el("div", { class: "chart", style: { height: `${height}px` } });
  return whenSized(holder, (width) => {
    const x = (rows) => left + 8 + (width - left - 40) * (Math.log10(rows) - least) / (most - least);
    const level = (value, kind) => svg("line", { class: kind, x1: left, x2: width, y1: y(value), y2: y(value) });
    const taken = [];
    function label({ topic, rows, mean }) {
      const text = [...topics[topic].name].slice(0, 28).join("");
      const size = 6 * text.length;
      const [from, middle] = [x(rows) + 8 + size < width ? x(rows) + 8 : x(rows) - 8 - size, y(mean)];
      if (from < left || taken.some((box) => Math.abs(box.middle - middle) < 12 && box.from < from + size && from < box.to)) return null;
      taken.push({ from, to: from + size, middle });
      return svg("text", { class: "named", x: from, y: middle + 4 }, text);
    }
    holder.replaceChildren(svg("svg", { width, height, role: "img", "aria-label": `Documents against mean ${corpus.scores.column}` },
      ticks.map((tick) => [level(tick, "grid"), svg("text", { x: left - 6, y: y(tick) + 4, "text-anchor": "end" }, `${tick}`)]),
      Array.from({ length: most - least + 1 }, (_, at) => 10 ** (least + at)).map((rows) =>
        svg("text", { x: x(rows), y: height - 22, "text-anchor": "middle" }, whole(rows))),
      svg("text", { x: (width + left) / 2, y: height - 5, "text-anchor": "middle" }, "Documents"),
      level(overall, "mean"),
      effects.map(({ topic, rows, mean }) => svg("circle", { class: "dot", cx: x(rows), cy: y(mean), r: 4 },
        svg("title", {}, `${titleOf(topic)}: ${scoreText(mean)}, from ${counted(rows, "document")}`))),
      named.map(label)));
  });
}

function topicScoreCard(topic) {
  if (!corpus?.scores) return null;
  const { rows, mean, range, shift } = effectOf(topic);
  return card(`Mean of ${corpus.scores.column}`, ASSOCIATION,
    el("dl", { class: "figures" }, figures([
      ["here", scoreText(mean)], ["95% interval", rangeText(range)], ["all rows", scoreText(scoreOf([ALL_ROWS]).mean)],
      ["all rows, without it", shiftText(shift)], ["documents with a score", documentCount(rows)],
    ])),
    corpus.periods && scoreChart(`${titleOf(topic)}: its score over time`, topics[topic].parts, 190));
}

function scoresSummary(effects, all) {
  const part = (some, way) => some.length > 0 && [` It would be ${way} without `, some.map(({ topic, shift }, at) =>
    [at > 0 && (at < some.length - 1 ? ", " : " or "), el("b", {}, nameOf(topic)), ` (${shiftText(shift)})`]), "."];
  return el("p", { class: "growth-summary scores-summary" },
    `The mean of “${corpus.scores.column}” is ${scoreText(all.mean)}, over ${counted(all.rows, "row")}.`,
    part(effects.filter(({ shift }) => shift > 0).slice(0, 3), "higher"),
    part(effects.filter(({ shift }) => shift < 0).reverse().slice(0, 3), "lower"));
}

function scoresOverTimeCard(effects) {
  const grid = el("div", { class: "trend-multiples" }, el("div", {}, el("b", {}, "All rows"), scoreChart("All rows", [ALL_ROWS], 110)));
  const more = inLots(effects, 11, grid, ({ topic }) =>
    el("div", {}, topicLink(topic), scoreChart(`${titleOf(topic)}: its score over time`, topics[topic].parts, 110)));
  return card("Over time", `The mean by ${corpus.periods.step}, with its 95% interval. A cross is a period with too few documents. `
    + "Each chart has its own scale.", grid, more);
}

function scoresView() {
  const all = scoreOf([ALL_ROWS]);
  const effects = byShare.map(({ topic }) => effectOf(topic)).filter(({ rows }) => rows).sort((a, b) => b.shift - a.shift);
  const columns = ["Documents", "Mean", "95% interval", "Mean of all rows, without it"];
  return el("div", { class: "stack" },
    estimatesNote("warning"),
    card("What moves the score?", ASSOCIATION, scoresSummary(effects, all),
      effects.length > 0 && volumeChart(effects, all.mean),
      note("The dashed line is the mean of all rows."),
      pinnedTable(`The score of each ${noun}`, capital(noun), columns, effects, ({ topic, rows, mean, range, shift }) =>
        [topicLink(topic), [documentCount(rows), scoreText(mean), rangeText(range), shiftText(shift)].map(numberCell)]),
      countingNote()),
    corpus.periods && scoresOverTimeCard(effects));
}
