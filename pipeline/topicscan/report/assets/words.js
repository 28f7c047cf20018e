// A topic's words, ranked by relevance.

const USUAL_LAMBDA = 0.6;

// p(word | parts). The page lacks a part's rare uses of a word, so for several parts it is a little low.
function wordShares(parts) {
  const size = total(parts.map((part) => words.sizes[part]));
  const shares = new Map();
  const listed = new Map(parts.map((part) => [part, new Set(words.byTopic[part][0])]));
  for (const part of parts) {
    const [numbers, own] = words.byTopic[part];
    const weight = size ? words.sizes[part] / size : 1 / parts.length;
    numbers.forEach((word, at) => shares.set(word, (shares.get(word) ?? 0) + own[at] * weight));
  }
  for (const [word, share] of parts.length > 1 && size ? shares : []) {
    const more = [...usesOfWord[word]].filter(([part]) => listed.get(part)?.has(word) === false);
    shares.set(word, share + total(more.map(([, uses]) => uses)) * words.overall[word] / size);
  }
  return shares;
}

function rankedWords(parts, lambda, count) {
  return [...wordShares(parts)]
    .map(([word, share]) =>
      ({ word, share, relevance: Math.log(share) - (1 - lambda) * Math.log(words.overall[word]) }))
    .sort((a, b) => b.relevance - a.relevance)
    .slice(0, count);
}

const topWordsText = (parts, count = 5) =>
  rankedWords(parts, USUAL_LAMBDA, count).map(({ word }) => words.texts[word]).join(", ");

function wordBars(parts) {
  const rows = rankedWords(parts, state.lambda, words.shown);
  const size = total(parts.map((part) => words.sizes[part]));
  const longest = largest(rows.map(({ word }) => words.overall[word]));
  return rows.flatMap(({ word, share }, at) => {
    const text = words.texts[word];
    function onclick() {
      byId("search").value = text;
      findText(text);
      byId("search").scrollIntoView({ block: "nearest" });
    }
    return [
      el("button", { class: "clip word", dir: "auto", tabindex: at ? -1 : 0, onclick }, text),
      bar(share * size / longest, words.overall[word] / longest),
      el("span", { class: "note number" }, percent(share)),
    ];
  });
}

function wordsCard({ parts }) {
  const bars = withArrows(el("div", { class: "bars", id: "words" }, wordBars(parts)));
  const shown = el("output", { class: "number" }, `λ = ${state.lambda.toFixed(1)}`);
  function oninput(event) {
    state.lambda = +event.target.value;
    shown.textContent = `λ = ${state.lambda.toFixed(1)}`;
    refill(bars, wordBars(parts));
  }
  const slider = el("input", {
    id: "relevance", type: "range", min: 0, max: 1, step: 0.1, value: state.lambda, oninput,
    "aria-label": "Rank the words, from distinctive to frequent",
  });
  return card("Top words",
    `Blue is a word's use in this ${noun}, and grey its use in all ${nouns}. The figure is its `
      + `${parts.length > 1 ? "estimated " : ""}share of this ${noun}'s words. Choose a word to search for it.`,
    el("div", { class: "slider note" }, "Distinctive", slider, "Frequent", shown), bars);
}
