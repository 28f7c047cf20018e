// The frame: the header, the tabs, and which view is on show.

const VIEWS = new Map([
  [nouns, topicsView],
  hasClasses && ["keywords", keywordsView],
  hasClasses && data.labelsWereGiven !== false && ["wrong labels", wrongLabelsView],
  data.kind === "gtrf" && ["relations", relationsView],
  corpus?.checked && ["counts", countsView],
  hasTrends && ["trends", trendsView],
  corpus?.scores && ["scores", scoresView],
  !hasClasses && ["quality", qualityView],
  !hasClasses && ["edits", editsView],
].filter(Boolean));

const KINDS = { lda: "LDA model", themes: "Themes", gtrf: "Graph model (GTRF)", relevance: "Relevance model" };
const reportTitle = `${capital(nouns)} in ${corpus?.name ?? data.learntFrom}`;

// An edit or an address may name a topic that is now a part of another, or a group that is gone.
function settlePlace() {
  if (state.topic == null && state.group == null && showsGroups()) state.group = shownGroups()[0].group;
  const members = groups[state.group]?.members;
  if (members?.length < 2) Object.assign(state, { group: null, topic: members[0]?.topic });
  state.topic ??= (byShare.find((topic) => !topic.warnings.length) ?? byShare[0]).topic;
  state.topic = topics[state.topic].partOf;
}

function drawView() {
  for (const button of byId("tabs").children) button.setAttribute("aria-current", button.value === state.tab);
  const scrolled = byId("topic-list")?.scrollTop ?? 0;
  refill(byId("view"), VIEWS.get(state.tab)());
  if (state.tab !== nouns) return;
  listTopics();
  if (scrolled) drawRowsTo(listing.drawn + scrolled / 30); // No row is lower than that.
  byId("topic-list").scrollTop = scrolled;
  showTopic();
}

// The title tells the entries of the browser's history apart.
function showTitle() {
  const chosen = state.tab === nouns ? (groups[state.group] ?? topics[state.topic]).name : capital(state.tab);
  document.title = `${chosen} – ${reportTitle}`;
}

function showPlace(place) {
  const tabBefore = state.tab;
  Object.assign(state, place);
  settlePlace();
  keepingFocus(state.tab === nouns && tabBefore === nouns ? showTopic : drawView);
}

function showTotals() {
  const warned = warnedTopics().length;
  const toQuality = (text) => linkTo({ tab: "quality" }, "link", text);
  refill(byId("totals"), figures([
    [byShare.length === 1 ? noun : nouns, whole(byShare.length)],
    census && [corpus ? "rows" : "rows in the sample", whole(census.rows)],
    census && [`with no ${noun}`, whole(withoutTopic)],
    knownShare != null && ["of words known", percent(knownShare)],
    warned > 0 && ["with warnings", toQuality(whole(warned))],
    data.verdict && ["quality", toQuality(capital(data.verdict.grade))],
    VIEWS.has("wrong labels") && data.wrongLabels && ["doubted labels", whole(data.wrongLabels.total)],
  ]));
}

// After the topics have changed.
function redraw() {
  document.querySelector("dialog")?.close();
  settlePlace();
  keepingFocus(() => {
    showTotals();
    if (!hasClasses) showEditState();
    drawView();
  });
  writeAddress(true);
}

function showFrame() {
  byId("title").textContent = reportTitle;
  const sample = data.sampleDocuments ? `${counted(data.sampleDocuments, "document")} of ` : "";
  const filter = (condition) => [" where ", el("code", {}, condition)];
  refill(byId("origin"), `${KINDS[data.learner ?? data.kind] ?? "Model"}, learnt from ${sample}${data.learntFrom}`,
    data.learntWhere && filter(data.learntWhere));
  if (corpus?.where) refill(byId("filter"), "This report covers only the rows", filter(corpus.where));
  refill(byId("tabs"), [...VIEWS.keys()].map((tab) => el("button", { value: tab, onclick: () => go({ tab }) },
    capital(tab), tab === "edits" && el("span", { id: "edit-count", class: "tag" }))));
  if (!hasClasses) refill(byId("saving"), editButtons());
  byId("colophon").textContent = `Made by topicscan ${data.version} from the model ${data.modelId}.`;
}

function onTabKey(event) {
  const tabs = [...byId("tabs").children];
  const place = placeAfter(event.key, tabs.indexOf(event.target), tabs.length, ["ArrowLeft", "ArrowRight"]);
  if (place == null || hasModifier(event)) return;
  event.preventDefault();
  tabs[place].focus();
  go({ tab: tabs[place].value }, { replaces: true });
}

showFrame();
applyEdits(NO_EDITS);
if (!hasClasses) startEditing();
Object.assign(state, placeInAddress());
redraw();
byId("tabs").addEventListener("keydown", onTabKey);
addEventListener("hashchange", () => go(placeInAddress(), { replaces: true }));
