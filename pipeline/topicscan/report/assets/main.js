// The frame: the header, the tabs, and the topics' names.

const VIEWS = new Map([
  [nouns, topicsView],
  hasClasses && ["keywords", keywordsView],
  hasClasses && ["wrong labels", wrongLabelsView],
  data.kind === "gtrf" && ["relations", relationsView],
  (corpus?.periods || corpus?.categories) && ["trends", trendsView],
  !hasClasses && ["quality", qualityView],
].filter(Boolean));

const givenNames = topics.map((topic) => topic.name);
let savedNames = givenNames;
const hasUnsavedNames = () => topics.some((topic) => topic.name !== savedNames[topic.topic]);

function showTab(tab) {
  state.tab = tab;
  for (const button of byId("tabs").children) {
    button.setAttribute("aria-current", button.value === tab);
  }
  byId("view").replaceChildren(VIEWS.get(tab)());
  if (tab === nouns) {
    listTopics();
    showTopic();
  }
}

function openTopic(number) {
  state.topic = number;
  if (state.tab === nouns) showTopic();
  else showTab(nouns);
  if (byId("topic").getBoundingClientRect().top < 0) byId("topic").scrollIntoView();
}

function rename(topic, name) {
  topic.name = name.trim() || givenNames[topic.topic];
  const row = byId("topic-list").querySelector(`[data-topic="${topic.topic}"] .named .clip`);
  row?.replaceWith(clipped(topic.name));
  redrawMap();
  for (const link of byId("topic").querySelectorAll(".legend .shade-0")) {
    link.replaceWith(topicLink(topic.topic, "shade-0"));
  }
  byId("names-note").textContent = hasUnsavedNames() ? "Names are not saved in this file." : "";
}

function downloadNames() {
  savedNames = topics.map((topic) => topic.name);
  const text = `${JSON.stringify({ ...savedNames }, null, 2)}\n`;
  const href = URL.createObjectURL(new Blob([text], { type: "application/json" }));
  el("a", { href, download: "names.json" }).click();
  byId("names-note").textContent = "Put names.json in the model's folder to keep the names.";
}

function showFrame() {
  document.title = `${capital(nouns)} in ${corpus?.name ?? data.learntFrom}`;
  byId("title").textContent = document.title;
  const kinds = { lda: "LDA model", themes: "Themes", gtrf: "Graph model (GTRF)", relevance: "Relevance model" };
  const kind = kinds[data.learner ?? data.kind] ?? "Model";
  const sample = data.sampleDocuments ? `${counted(data.sampleDocuments, "document")} of ` : "";
  byId("origin").textContent = `${kind}, learnt from ${sample}${data.learntFrom}`;
  byId("totals").append(...figures([
    [nouns, whole(topics.length)],
    corpus && ["documents", whole(corpus.rows)],
    ["words known", whole(data.vocabularySize)],
    knownShare != null && ["coverage", percent(knownShare), "The share of the words that are known."],
    !hasClasses && ["diversity", decimal(data.diversity), "The share of distinct top words."],
    !hasClasses && ["with warnings", whole(warned.length)],
    data.wrongLabels && ["doubted labels", whole(data.wrongLabels.total)],
  ]));
  byId("tabs").append(...[...VIEWS.keys()].map((tab) =>
    el("button", { value: tab, onclick: () => showTab(tab) }, capital(tab))));
  if (!hasClasses) {
    byId("saving").append(
      el("span", { id: "names-note", class: "note", role: "status" }),
      el("button", { class: "action", onclick: downloadNames }, "Download names.json"));
  }
  byId("colophon").textContent = `Made by topicscan ${data.version} from the model ${data.modelId}.`;
}

addEventListener("beforeunload", (event) => {
  if (hasUnsavedNames()) event.preventDefault();
});
showFrame();
showTab(state.tab);
