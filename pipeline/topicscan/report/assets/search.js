// Find topics by their names and their words.

const MOST_WORDS_MATCHED = 50;
const SHORTEST_STEM = 3;

const loosely = (text) => unaccented(fold(text));
const looseSpellings = words.texts.map(loosely);
const termByStem = numbered((rules.stems ?? []).map(loosely));

// For each word, the share of its uses that each topic has, as far as the page knows. The number
// after the last topic's stands for those that were dropped from the model.
const usesOfWord = words.mainTopics.map((main) =>
  new Map(main.flatMap((topic, at) => (at % 2 ? [] : [[topic, main[at + 1] / 100]]))));
words.byTopic.forEach(([numbers, shares], topic) => numbers.forEach((word, at) => {
  if (!usesOfWord[word].has(topic)) {
    const kept = 1 - (usesOfWord[word].get(topics.length) ?? 0);
    usesOfWord[word].set(topic, kept * Math.min(1, shares[at] * words.sizes[topic] / words.overall[word]));
  }
}));

const placesWhere = (texts, holds) => texts.flatMap((text, at) => (holds(text) ? [at] : []));

const shortPhrasesFirst = [...rules.phrases].sort((a, b) => spellings[a[2]].length - spellings[b[2]].length);

// A term, and the phrases that have taken some of its uses.
function withItsPhrases(term) {
  const found = new Set([term]);
  for (const [first, second, own] of shortPhrasesFirst) {
    if (found.has(first) || found.has(second)) found.add(own);
  }
  return [...found].filter((each) => usesOfWord[each]?.size); // Its phrases may have taken them all.
}

// A model that stems has seen one form of each word. Another form most likely starts with its stem.
function termByPrefix(loose) {
  for (let length = loose.length; length >= SHORTEST_STEM; length--) {
    const term = termByStem.get(loose.slice(0, length));
    if (term != null) return term;
  }
  return undefined;
}

// For a word that the page does not know: it may lack its accents, be half typed, or be another form.
function guessesFor(word) {
  const loose = loosely(word);
  const isUnspaced = loose.search(UNSPACED) >= 0;
  const stemmed = termByPrefix(loose);
  const tries = [
    () => placesWhere(looseSpellings, (text) => text === loose),
    () => (termByStem.has(loose) ? withItsPhrases(termByStem.get(loose)) : []),
    () => placesWhere(looseSpellings, (text) =>
      (isUnspaced ? text.includes(loose) : text.startsWith(loose) || text.includes(` ${loose}`))),
    () => (isUnspaced ? placesWhere(looseSpellings, (text) => text && loose.includes(text)) : []),
    () => (stemmed == null ? [] : withItsPhrases(stemmed)),
    // The last letter may be no part of the stem, as with "study" and "studies".
    () => (loose.length > SHORTEST_STEM + 1 ? placesWhere(looseSpellings, (text) => text.startsWith(loose.slice(0, -1))) : []),
  ];
  for (const attempt of tries) {
    const found = attempt();
    if (found.length) return found.sort((a, b) => words.overall[b] - words.overall[a]).slice(0, MOST_WORDS_MATCHED);
  }
  return [];
}

// What to look for: each of the query's words, with the page's words that may stand for it.
function soughtIn(text) {
  // A code that is typed in small letters is cut where its capitals would have kept it whole.
  const asTyped = rules.readyTokens ? undefined : termBySpelling.get(fold(text));
  const read = asTyped < rules.firstCommon ? [{ word: fold(text), term: asTyped }] : readText(text);
  const mayBeHalfTyped = read.length === 1 && read[0].skipped !== "in too many documents";
  return read.map((each) => {
    if (each.term != null) return { ...each, found: withItsPhrases(each.term) };
    return { ...each, isGuess: true, found: each.skipped && !mayBeHalfTyped ? [] : guessesFor(each.word) };
  });
}

// By topic on show: how much it has of the words found, and which of them it has most of.
function holdersOf(found) {
  const all = total(found.map((word) => words.overall[word]));
  const holders = new Map();
  for (const word of found) {
    const shares = new Map();
    for (const [part, share] of usesOfWord[word]) {
      const topic = topics[part]?.shownAs;
      if (topic != null) shares.set(topic, (shares.get(topic) ?? 0) + share);
    }
    for (const [topic, share] of shares) {
      const uses = Math.max(share, 0.001) * words.overall[word] / all;
      const before = holders.get(topic) ?? { uses: 0, most: 0 };
      holders.set(topic, { ...before, ...(uses > before.most && { word, share, most: uses }), uses: before.uses + uses });
    }
  }
  return holders;
}

// A name is compared in two ways: by its letters, stop words too, and by the model's terms.
const namesRead = new Map();
function nameAsRead(name) {
  if (!namesRead.has(name)) {
    const letters = loosely(name).replace(/[^\p{L}\p{N}\p{M}\p{So}+#]+/gu, " ").trim();
    const terms = readWords(name).map((each) => each.term ?? termByPrefix(loosely(each.word)) ?? loosely(each.word));
    namesRead.set(name, { whole: fold(name), letters, terms });
  }
  return namesRead.get(name);
}

// 4 for the very name, down to 1 for a name that has all of the query's words, and 0 for any other.
function nameMatch(name, query) {
  const [own, asked] = [nameAsRead(name), nameAsRead(query)];
  if (own.whole === asked.whole) return 4;
  if (!asked.letters) return +own.whole.includes(asked.whole);
  if (own.letters === asked.letters) return 3;
  if (asked.terms.length && `${own.terms}` === `${asked.terms}`) return 2;
  const start = asked.letters.search(UNSPACED) >= 0 ? "" : " ";
  return +(` ${own.letters}`.includes(start + asked.letters)
    || (asked.terms.length > 0 && asked.terms.every((term) => own.terms.includes(term))));
}

function remarkOn({ word, term, skipped, isGuess, found }) {
  const nearest = found.slice(0, 3).map((each) => quoted(words.texts[each]));
  const instead = `Showing ${inWords(found.length > 3 ? [...nearest, "others"] : nearest)} for ${quoted(word)}.`;
  if (skipped) return `The model skips ${quoted(word)}, which is ${skipped}.${found.length ? ` ${instead}` : ""}`;
  if (!found.length) return `${quoted(word)} is not among the ${whole(words.texts.length)} words in this report.`;
  if (isGuess) return instead;
  return spellings[term] === word ? "" : `The model counts ${quoted(word)} as ${quoted(spellings[term])}.`;
}

// Or else a topic that hardly has the word would seem to be the one about it.
function droppedRemark({ word, found }) {
  const inDropped = (each) => total([...usesOfWord[each]].map(([part, share]) => (topics[part]?.shownAs == null ? share : 0)));
  return total(found.map(inDropped)) > found.length / 2 ? `Most uses of ${quoted(word)} are in dropped topics.` : "";
}

function reasonFor(held) {
  const each = held.map(({ word, share }) =>
    `${Math.min(100, Math.round(100 * share)) || "under 1"}% of the uses of ${quoted(words.texts[word])}`);
  return each.length ? `has ${inWords(each)}` : "";
}

// The topics and groups that match, best first, and remarks on the words. Null if nothing is asked.
function search(text) {
  const query = text.trim();
  if (!query) return null;
  const sought = soughtIn(query);
  const holders = sought.map((each) => holdersOf(each.found));
  const numbered = !hasClasses && /^\d+$/.test(query) ? topics[+query]?.shownAs : null;
  const matches = byShare.map(({ topic, name, parts }) => {
    const size = total(parts.map((part) => words.sizes[part]));
    const held = holders.map((each) => each.get(topic)).filter(Boolean);
    // As if the words met by chance within a topic: a large one does not win by having all words.
    const worth = held.reduce((product, each) => product * each.uses / size, size);
    return { topic, byName: nameMatch(name, query) || (topic === numbered ? 3 : 0), held, worth };
  });
  const groupMatches = shownGroups().filter(({ members }) => members.length > 1)
    .map(({ group, name }) => ({ group, byName: nameMatch(name, query), held: [], worth: 0 }));
  return {
    matches: [...matches, ...groupMatches]
      .filter(({ byName, held }) => byName || held.length)
      .sort((a, b) => b.byName - a.byName || b.held.length - a.held.length || b.worth - a.worth || 0),
    remarks: [...new Set([...sought.map(droppedRemark), ...sought.map(remarkOn)])].filter(Boolean).slice(0, 3),
  };
}
