// The dialog in which topics are chosen to merge with the one on show.

// The overlap of √p(word | topic), over the words that the page has.
function likeness(own, topic) {
  return total([...wordShares(topic.parts)].map(([word, share]) => Math.sqrt(share * (own.get(word) ?? 0))));
}

function openMergeDialog(topic) {
  const own = wordShares(topic.parts);
  const nearest = byShare
    .filter((each) => each !== topic)
    .map((each) => ({ each, worth: likeness(own, each) }))
    .sort((a, b) => b.worth - a.worth)
    .map(({ each }) => each);
  const chosen = new Set();
  const choices = el("div", { class: "choices" });
  const summary = el("p", { class: "note", role: "status" });
  const confirm = action("Merge", () => {
    if (!chosen.size) return;
    dialog.close();
    mergeTopics([topic, ...chosen]);
  }, { id: "confirm-merge", class: "action primary" });

  function showChosen() {
    const members = [topic, ...chosen];
    confirm.ariaDisabled = `${!chosen.size}`;
    confirm.textContent = chosen.size ? `Merge ${members.length} topics` : "Merge";
    summary.textContent = !chosen.size ? "Tick one topic or more."
      : `Topics ${inWords(ascending(members.map((each) => each.topic)))} become `
        + `${quoted(nameForMerge(members))}, with ${sizeInWords(total(members.map((each) => each.share)))}.`;
  }

  function choice(each) {
    function onchange(event) {
      chosen[event.target.checked ? "add" : "delete"](each);
      showChosen();
    }
    return el("label", { class: "choice" },
      el("input", { type: "checkbox", value: each.topic, checked: chosen.has(each) ? "" : null, onchange }),
      el("span", {}, `${each.topic} · `, nameOf(each.topic), el("span", { class: "note" }, topWordsText(each.parts))),
      el("span", { class: "note number" }, percent(each.share)));
  }

  function showChoices(query) {
    const found = search(query)?.matches.map((match) => topics[match.topic]).filter((each) => each && each !== topic);
    const list = el("div");
    refill(choices, list, inLots(found ?? nearest, 20, list, choice), found?.length === 0 && note("No other topic matches."));
  }

  // The arrow keys go through the boxes, and Enter merges, so a long list need not be tabbed past.
  function onkeydown(event) {
    const stops = [...dialog.querySelectorAll("input")];
    const at = stops.indexOf(event.target);
    if (at < 0 || event.isComposing) return;
    if (event.key === "Enter") confirm.click();
    else if (event.key.startsWith("Arrow") && placeAfter(event.key, at, stops.length) != null) {
      stops[placeAfter(event.key, at, stops.length)].focus();
    } else return;
    event.preventDefault();
  }

  const dialog = el("dialog", { "aria-labelledby": "merge-title", onkeydown, onclose: () => dialog.remove() },
    el("div", {},
      el("h2", { id: "merge-title" }, "Merge ", quoted(topic.name), " with…"),
      note("The topics with the most words in common come first.")),
    el("input", {
      type: "search", placeholder: "Find a word or a name", "aria-label": "Find a topic to merge with",
      oninput: (event) => showChoices(event.target.value),
    }),
    choices, summary, actions(confirm, action("Cancel", () => dialog.close())));
  showChoices("");
  showChosen();
  document.body.append(dialog);
  dialog.showModal();
}
