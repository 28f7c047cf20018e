// A graph model's tab: how strongly each kind of link ties two words to one topic.

// The names of Universal Dependencies, of spaCy's English models, and our own. In an example, the
// word in brackets is linked to the word with a star.
const RELATIONS = {
  acl: ["a clause that describes a noun", "a *plan to [cut] costs"],
  "acl:relcl": ["a relative clause", "the *bag that I [lost]"],
  acomp: ["an adjective that completes a verb", "it *looks [cheap]"],
  advcl: ["a clause of time, cause or condition", "*call if it [fails]"],
  advmod: ["an adverb", "*rose [sharply]"],
  amod: ["an adjective of a noun", "[crude] *oil"],
  appos: ["another name for a noun", "*Smith, the [pilot]"],
  attr: ["a noun that completes “to be”", "she *is a [pilot]"],
  aux: ["an auxiliary verb", "[has] *landed"],
  case: ["a preposition", "[aboard] the *ship"],
  cc: ["a conjunction", "salt [plus] *pepper"],
  ccomp: ["a clause that is a verb's object", "he *claims it [failed]"],
  compound: ["a part of a compound", "[oil] *industry"],
  "compound:prt": ["a verb's particle", "*set [aside]"],
  conj: ["a later item of a list", "*oil and [gas]"],
  cop: ["the verb “to be”", "it [is] *late"],
  csubj: ["a clause that is a subject", "[waiting] *costs money"],
  dative: ["an indirect object", "*send [Ann] a bill"],
  dep: ["a link that the parser could not name"],
  det: ["a determiner", "[every] *flight"],
  discourse: ["an interjection", "[wow], it *works"],
  fixed: ["a part of a fixed expression", "*according [to]"],
  flat: ["a later part of a name", "*Ada [Lovelace]"],
  goeswith: ["a piece of a word that was split"],
  list: ["an item of a list, such as an address"],
  mark: ["a word that opens a clause", "[since] it *rained"],
  next: ["the next word of the sentence", "*oil [industry]"],
  nmod: ["a noun that describes a noun", "the *price of [oil]"],
  "nmod:poss": ["an owner", "the [airline]'s *staff"],
  npadvmod: ["a noun used as an adverb", "*landed [yesterday]"],
  nsubj: ["the subject", "[prices] *rose"],
  "nsubj:pass": ["the subject of a passive", "the [flight] was *cancelled"],
  nummod: ["a number of things", "[twelve] *seats"],
  obj: ["the object", "*cancel the [flight]"],
  obl: ["a noun that tells where, when or how", "*fly to [Paris]"],
  parataxis: ["a clause set beside another", "it *broke; we [left]"],
  part: ["a part of one token", "[oil]-*rich"],
  pcomp: ["a clause after a preposition", "*after [landing]"],
  pobj: ["the object of a preposition", "*to [Paris]"],
  prep: ["a preposition", "*fly [past] Paris"],
  punct: ["what the parser took for punctuation"],
  root: ["the main word of a sentence"],
  vocative: ["the one who is addressed", "[Ann], please *call"],
  xcomp: ["a clause with no subject of its own", "*try to [pay]"],
};
const SAME_RELATIONS = {
  dobj: "obj", iobj: "dative", nsubjpass: "nsubj:pass", poss: "nmod:poss", relcl: "acl:relcl",
  prt: "compound:prt", intj: "discourse", auxpass: "aux", csubjpass: "csubj", oprd: "xcomp",
};

// A subtype, such as obl:agent, means what its main type does.
function meaningOf(relation, isIndirect) {
  const entry = (names, name) => (Object.hasOwn(names, name) ? names[name] : null);
  const name = entry(SAME_RELATIONS, relation) ?? relation.toLowerCase();
  const [meaning, example] = entry(RELATIONS, name) ?? entry(RELATIONS, name.split(":")[0]) ?? [];
  const styled = (piece) => (piece[0] === "[" ? el("b", {}, piece.slice(1, -1))
    : piece[0] === "*" ? el("u", {}, piece.slice(1)) : piece);
  if (meaning && isIndirect) return note(`${capital(meaning)}, whose own head was left out`);
  return meaning && note(capital(meaning), example && [": ", example.split(/(\[\w+\]|\*\w+)/).map(styled)]);
}

function relationsCard() {
  if (data.coupling !== "edge") {
    return card("Relation weights", data.coupling === "global"
      ? `The global coupling treats all links alike, so no relation has a weight. Its strength is λ₂ = ${data.lambda2}: `
        + "a lower value couples more, and 1 not at all."
      : "This model was learnt with --coupling none, so it ignores the links and they have no weight.");
  }
  const list = el("ul", { id: "relations" });
  const more = inLots(data.relations, 15, list, ([name, isIndirect, rho, links]) => el("li", {},
    el("div", {}, el("b", {}, name), isIndirect && ", indirect",
      el("span", { class: "note" }, ` · ${counted(links, "link")}`), meaningOf(name, isIndirect)),
    bar(rho, 1),
    el("span", { class: "number" }, decimal(rho))));
  return card("Relation weights",
    ["Each bar is a relation's ρ, and the commonest come first. In an example, the ", el("b", {}, "word"),
      " is linked to its ", el("u", {}, "head"), "."],
    list, more);
}

function relationTermsCard() {
  const isChain = data.parser === "neighbours";
  return card("How to read this", `The links come from the parser “${data.parser}”.`, glossary([
    ["Link and head", isChain ? "Each word is linked to the word before it in the sentence, which is its head."
      : "Each word is linked to the word that it depends on, which is its head. In “crude oil”, the head of "
        + "“crude” is “oil”."],
    ["Relation", isChain ? "The kind of link. This parser knows no grammar, so it has only “next”."
      : "The kind of link, such as subject or object, under the parser's name for it."],
    data.coupling === "edge" && ["ρ (rho)", "The chance that a word copies its head's topic, and does not draw "
      + "one from the document's mixture. At 0 the link tells nothing, and at 1 the two always share a topic."],
    data.coupling === "edge" && ["Indirect", "The word's own head was left out, as stop words are, so it is "
      + `linked to the nearest word ${isChain ? "before" : "above"} that one.`],
  ]));
}

const COLOURINGS = {
  edge: "A word may copy its head's topic, so colours come in runs where ρ is high.",
  global: "The global coupling acts once on a whole document, so it does little to the colour of any one word.",
  none: "The links play no part here. A word's colour depends only on the word and on its document's mixture.",
};

function colouredDocumentsCard() {
  const examples = corpus ? examplesOf(partsOf(byShare)).filter(({ example }) => example.passage != null) : [];
  if (!examples.length) {
    return card("Coloured documents", "These need a corpus, and a report with snippets.");
  }
  // The coupling shows best where topics meet.
  const mixed = examples.sort((a, b) => a.example.weight - b.example.weight).slice(0, 4);
  return card("Coloured documents", COLOURINGS[data.coupling], mixed.map((each) => exampleOf(each, true)));
}

const relationsView = () => el("div", { class: "stack" },
  relationTermsCard(), el("div", { class: "pair top" }, relationsCard(), colouredDocumentsCard()));
