// Many topics as a few groups, which follow the edits.

const groups = (data.groups ?? []).map(({ name }, group) => ({ group, name }));
const groupOfPart = new Map((data.groups ?? []).flatMap((each, group) => each.topics.map((part) => [part, group])));

// A topic that was merged across groups goes with its largest part.
const groupOf = (topic) => groups[groupOfPart.get(largestPart(topic.parts))];

function regroup() {
  for (const group of groups) group.members = [];
  for (const topic of byShare) groupOf(topic)?.members.push(topic);
  for (const group of groups) {
    group.parts = ascending(partsOf(group.members));
    group.share = total(group.members.map((topic) => topic.share));
  }
}

const shownGroups = () => groups.filter((group) => group.members.length).sort((a, b) => b.share - a.share);
const groupLink = ({ group, name }) => linkTo({ tab: nouns, group }, "link", el("bdi", {}, name));

function groupHeading(group) {
  const { name, members, parts, share } = group;
  const merge = () => mergeTopics(members, name);
  return el("section", { class: "card heading" },
    el("div", { class: "naming" },
      el("h2", { id: "topic-heading", class: "note" }, `A group of ${members.length} topics that use like words`),
      el("p", { class: "name", dir: "auto" }, name)),
    actions(action(`Merge these ${members.length} topics`, merge, { id: "merge" })),
    el("dl", { class: "figures" }, figures(sizeFigures(share))),
    el("p", { class: "note wide" }, `Top words: ${topWordsText(parts, 12)}`));
}

function membersCard({ members }) {
  const list = el("ul", { class: "members" });
  const more = inLots(members, 8, list, (topic) => el("li", {},
    el("div", {}, topicLink(topic.topic), " ", topic.warnings.map(badge), note(topWordsText(topic.parts))),
    el("span", { class: "size" }, sizeCells(topic.share))));
  return card("Topics in this group", sizesExplained(), list, more);
}
