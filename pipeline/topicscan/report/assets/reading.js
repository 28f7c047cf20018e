// Read a query by the model's text rules. It follows the tokeniser, but for its stemmer, and tests
// compare the two.

const rules = data.search;
const spellings = [...words.texts, ...rules.moreWords];
const stopWords = new Set(rules.stopWords);

// JavaScript has no case folding, but a round trip through capitals differs in only a few letters.
function fold(text) {
  return text.replace(/[\u00ad\u200c\u200d\u2060]/g, "").replaceAll("’", "'").normalize("NFKC")
    .toLowerCase().replace(/[^ı]+/g, (run) => run.toUpperCase().toLowerCase())
    .replaceAll("ς", "σ").normalize("NFKC").replaceAll("i\u0307", "i");
}

// Only the accents of Latin, Greek and Cyrillic. In other scripts, a mark is a part of the spelling.
const unaccented = (text) => text.normalize("NFD").replace(/[\u0300-\u036f]/g, "").normalize("NFC");

const numbered = (texts) => new Map(texts.map((text, number) => [text, number]));
const termBySpelling = numbered(spellings);
const phraseByParts = new Map(rules.phrases.map(([first, second, own]) => [`${first} ${second}`, own]));

const LETTER = String.raw`\p{L}\p{Nl}`;
const WITHIN = String.raw`[${LETTER}\p{Nd}\p{M}\u00ad\u200c\u200d\u2060]`;
const PLAIN_WORD = new RegExp(String.raw`[${LETTER}\p{Nd}](?:${WITHIN}|['’](?=[${LETTER}]))*`, "gu");
// The signs that cleaning keeps within a word: those of C++, C#, .NET and XR-200.
const CODE = /(?<![A-Za-z\d])[A-Za-z][A-Za-z\d]{0,9}-\d[A-Za-z\d]*(?![A-Za-z\d]|\.\d)(?:-(?:\d[A-Za-z\d]*|[A-Z](?:[A-Za-z\d]?[A-Z\d])?)(?![A-Za-z\d]|\.\d))*/g;
const LANGUAGE = /(?<=[a-z])\+\+(?![a-z])|(?<=(?<![a-z\d])[cfjq])#(?![a-z])|(?<![#.])\.(?=net(?![a-z]|\.[a-z]))/gi;
const UNSPACED = /[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005-\u3007\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\uff66-\uff9f\u{20000}-\u{3ffff}]+/gu;
const segmenter = Intl.Segmenter && new Intl.Segmenter("en", { granularity: "word" });

// The browser cuts Chinese, Japanese and Thai with ICU's dictionaries, as the model does.
function cutsIn(form) {
  if (!rules.clean || !segmenter) return [];
  return [...form.matchAll(UNSPACED)].flatMap(({ 0: run, index }) =>
    [...[...segmenter.segment(run)].map((each) => index + each.index), index + run.length]);
}

// The start and end of each word.
function spansIn(text) {
  if (rules.readyTokens) {
    const pattern = termBySpelling.has(text) ? /.+/g : /\S+/g; // A ready token may hold a space.
    return [...text.matchAll(pattern)].map(({ 0: form, index }) => [index, index + form.length]);
  }
  const asLetters = (signs) => "x".repeat(signs.length);
  const glued = rules.clean ? text.replace(CODE, (code) => code.replaceAll("-", "0")).replace(LANGUAGE, asLetters) : text;
  return [...glued.matchAll(PLAIN_WORD)].flatMap(({ 0: form, index }) => {
    const edges = [...new Set([0, ...cutsIn(form), form.length])];
    return edges.slice(1).map((end, at) => [index + edges[at], index + end]);
  });
}

// Of "john's" it is "john", and of "l'homme" it is "homme".
function mainPart(word) {
  if (!word.includes("'") || stopWords.has(word)) return word;
  const parts = word.split("'").filter((part) => !stopWords.has(part));
  return parts.reduce((best, part) => (part.length > best.length ? part : best), "") || word.split("'")[0];
}

function whySkipped(word) {
  if (stopWords.has(rules.readyTokens ? fold(word) : word)) return "a stop word";
  if (rules.readyTokens) return null;
  const isWhole = rules.clean && /^[\p{sc=Han}\p{sc=Hangul}]$/u.test(word);
  const length = [...word].length + isWhole;
  if (!rules.numbers && /^\p{Nd}+$/u.test(word)) return "a number";
  return length < rules.minLength ? "too short" : length > rules.maxLength ? "too long" : null;
}

// Each word of the text, with its `term` if the page knows it, or the reason why it is `skipped`.
function readWords(text) {
  return spansIn(text).map(([start, end]) => {
    const form = text.slice(start, end);
    const word = rules.readyTokens ? form.normalize("NFC") : mainPart(fold(form));
    const [skipped, term] = [whySkipped(word), termBySpelling.get(word)];
    if (skipped || term >= rules.firstCommon) {
      return { word, start, end, skipped: skipped ?? "in too many documents" };
    }
    return { word, start, end, term };
  });
}

// The same, with neighbours joined into the model's phrases, from left to right.
function readText(text) {
  const read = [];
  for (const each of readWords(text)) {
    const before = read.at(-1);
    const term = before && phraseByParts.get(`${before.term} ${each.term}`);
    if (term != null && /^(-|\s*)$/.test(text.slice(before.end, each.start))) {
      Object.assign(before, { word: `${before.word} ${each.word}`, end: each.end, term });
    } else read.push(each);
  }
  return read;
}
