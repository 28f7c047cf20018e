// The Edits tab, the buttons in the header, and the notices about the keeping of edits.

function commandBox(command, label = "the command") {
  // A line may break between words, and not after the hyphens of a flag.
  const text = el("code", {}, command.split(/(--\S+)/).map((part, at) => (at % 2 ? el("span", {}, part) : part)));
  async function copy() {
    try {
      await navigator.clipboard.writeText(command);
      say(`Copied ${label}.`);
    } catch {
      getSelection().selectAllChildren(text);
      say("This browser does not let the page copy. The text is selected, so copy it yourself.");
    }
  }
  return el("div", { class: "command" }, text, action("Copy", copy, { "aria-label": `Copy ${label}` }));
}

function changeRow(topic) {
  const { topic: number, parts, shownAs } = topic;
  const [kind, detail, label, revert] =
    shownAs == null ? ["Dropped", `${capital(sizeInWords(topic.share))}${parts.length > 1 ? `, in topics ${inWords(parts)}` : ""}`, "Restore", restoreTopic]
    : parts.length > 1 ? ["Merged", `From topics ${inWords(parts)}`, "Split", splitTopic]
    : ["Renamed", `Was ${quoted(modelName(parts))}`, "Reset", resetName];
  return el("li", {},
    el("span", { class: `tag ${kind.toLowerCase()}` }, kind),
    el("div", {}, topicLink(number), note(detail)),
    action(label, () => revert(topic), { "aria-label": `${label} ${titleOf(number)}` }));
}

function changesCard() {
  if (!editCount()) {
    return card("Your edits", "There are none yet.",
      el("p", {}, "In ", linkTo({ tab: nouns }, "link", "Topics"), " you can rename a topic, merge it "
        + "with others, or drop it. The shares and the trends follow at once."));
  }
  const list = el("ul", { class: "edit-list" }, teachingRows());
  const more = inLots([...editedTopics(), ...droppedTopics()], 50, list, changeRow);
  const clear = () => edit("Removed all the edits", () => NO_EDITS);
  return card("Your edits", `They leave ${whole(byShare.length)} of the model's ${counted(topics.length, "topic")}.`,
    list, more, action("Remove all edits", clear));
}

function fileStep() {
  const picker = el("input", {
    id: "edits-file", type: "file", accept: ".json,application/json", hidden: "",
    onchange() {
      const [file] = picker.files;
      picker.value = ""; // The same file may be chosen again.
      if (file) loadEdits(file);
    },
  });
  return el("li", {},
    el("h3", {}, "Save the edits"),
    note(`Put the file in the folder where you run topicscan. If the browser adds a number to its name, `
      + `rename the newest to ${EDITS_FILE}.`),
    actions(
      action(`Download ${EDITS_FILE}`, saveEdits, { id: "download", class: "action primary" }),
      action("Load a saved file…", () => picker.click(), { id: "load" }), picker),
    folded("If the download is refused, copy the file's text",
      commandBox(editsText(journal.edits), "the file's text")));
}

function applyCard() {
  const commands = data.commands ?? {};
  const step = (command, title, explanation) => command
    && el("li", {}, el("h3", {}, title), note(explanation),
      commandBox(command, `the command to ${title.toLowerCase()}`));
  const kept = keeping.works ? "This browser keeps your edits, but the model" : "The model";
  const standIns = ["MODEL", "INPUT", "PARSER_MODEL"].filter((word) => `${commands.edit} ${commands.scan} `.includes(` ${word} `));
  const paths = standIns.length ? ` Write your own ${standIns.length > 1 ? "paths" : "path"} for ${inWords(standIns)}.` : "";
  return card("Apply them", `${kept} changes only when you run these commands.${paths}`,
    el("ol", { class: "steps" },
      fileStep(),
      step(needsLearning() ? commands.learn : commands.edit, "Make the edited model",
        `It numbers the remaining topics afresh, ${needsLearning() ? "learns from the moves, and makes the splits" : "and prints the map"}. `
        + "After more edits, save them and run the same commands again."),
      step(commands.scan, "Label every row", "The sheet has each row's topic, under your names."),
      step(commands.report, "Make the report again", "It measures the merged topics, and finds their examples.")));
}

const editsView = () => el("div", { class: "pair top" }, changesCard(), applyCard());

function setAsideNotice(aside) {
  const settleNames = (label, choose) => () => edit(label, (edits) =>
    aside.reduce((done, each) => withName(done, each.of, choose(each)), edits));
  const few = aside.slice(0, 3).map(({ of, name }) => `${quoted(name)} is now ${quoted(modelName(of))}`);
  return [
    el("p", {}, `The model has other names than when you renamed ${counted(aside.length, "topic")} in `
      + `this browser: ${few.join("; ")}${aside.length > few.length ? "; and more" : ""}.`),
    actions(
      action("Use my names", settleNames("Took up your earlier names", (each) => each.name)),
      action("Keep the model's", settleNames("Kept the model's names", () => ""))),
  ];
}

function notices() {
  const aside = namesSetAside(journal.edits);
  return [
    !keeping.works && editCount() > 0 && el("p", {}, "This browser does not let the page keep your edits. "
      + `Save ${EDITS_FILE} before you leave. If you saved one earlier, first load it in the Edits tab, `
      + "since a new file holds only what this page shows."),
    keeping.wasDamaged && el("p", {}, "The edits that this browser kept are damaged, and were left out. "
      + `If you saved ${EDITS_FILE}, load it in the Edits tab.`),
    aside.length > 0 && setAsideNotice(aside),
  ].filter(Boolean).map((each) => el("div", { class: "warning" }, each));
}

function editButtons() {
  return [
    action("Undo", undo, { id: "undo" }),
    action("Redo", redo, { id: "redo" }),
    action(`Save ${EDITS_FILE}`, saveEdits, { id: "save" }),
  ];
}

// The buttons are never disabled outright, since the one that was just pressed would lose the focus.
function showEditState() {
  for (const each of ["undo", "redo"]) byId(each).ariaDisabled = `${!canTakeStep(each)}`;
  byId("save").classList.toggle("primary", editCount() > 0);
  setText(byId("edit-count"), editCount() ? whole(editCount()) : "");
  const fresh = notices();
  if (fresh.map((each) => each.textContent).join("") !== byId("notices").textContent) {
    refill(byId("notices"), fresh);
  }
}
