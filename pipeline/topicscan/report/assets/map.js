// The topic map: a tile for each topic, as large as its share, beside those with like words.

const FAMILY_HUES = [215, 24, 150, 340, 270, 52, 185, 95];
const LINE = 14; // pixels, as in the style sheet
const families = new Map(data.map.order.map((topic, at) => [topic, data.map.families[at]]));

function familyColour(topic, lightness) {
  const [hue, saturation] = families.has(topic) ? [FAMILY_HUES[families.get(topic)], 58] : [0, 0];
  return `hsl(${hue} ${saturation}% ${lightness}%)`;
}

// Where to part the tiles from `first` to `end`: at a wide gap, but not so as to leave a sliver.
function bestCut(first, end, before) {
  let [best, bestWorth] = [first + 1, -1];
  for (let cut = first + 1; cut < end; cut++) {
    const part = (before[cut] - before[first]) / (before[end] - before[first]);
    const partsFamilies = data.map.families[cut - 1] !== data.map.families[cut];
    const worth = (data.map.gaps[cut - 1] + 0.01) * part * (1 - part) * (partsFamilies ? 2 : 1);
    if (worth > bestWorth) [best, bestWorth] = [cut, worth];
  }
  return best;
}

function tileBoxes(width, height) {
  const { order } = data.map;
  const [before, boxes] = [[0], []];
  const least = 0.05 / order.length; // Even a dead topic can be pointed at.
  for (const topic of order) before.push(before.at(-1) + Math.max(topics[topic].share, least));

  function place(first, end, x, y, across, down) {
    if (end - first === 1) {
      boxes.push({ topic: order[first], x, y, across, down });
      return;
    }
    const cut = bestCut(first, end, before);
    const part = (before[cut] - before[first]) / (before[end] - before[first]);
    if (across > 1.3 * down) { // Wide tiles hold names better than square ones.
      place(first, cut, x, y, across * part, down);
      place(cut, end, x + across * part, y, across * (1 - part), down);
    } else {
      place(first, cut, x, y, across, down * part);
      place(cut, end, x, y + down * part, across, down * (1 - part));
    }
  }
  place(0, order.length, 0, 0, width, height);
  return boxes;
}

function tile({ topic, x, y, across, down }, matches) {
  const isRoomy = across >= 52 && down >= 22;
  const hasLabel = isRoomy || (!hasClasses && across >= 14 + 7 * `${topic}`.length && down >= 22);
  const name = topics[topic].name.replaceAll(".", ".\u200b"); // so that a dotted label can wrap
  return el("button", {
    class: matches && !matches.has(topic) ? "tile faded" : "tile",
    title: `${titleOf(topic)}: ${percent(topics[topic].share)}`,
    tabindex: -1, // The list serves the keyboard.
    "data-topic": topic,
    "aria-current": topic === state.topic,
    onclick: () => openTopic(topic),
    style: {
      left: `${x}px`, top: `${y}px`, width: `${across}px`, height: `${down}px`,
      background: familyColour(topic, 83),
    },
  }, hasLabel && el("span", { style: { maxHeight: `${LINE * Math.floor((down - 6) / LINE)}px` } },
    !hasClasses && el("b", {}, topic, " "), isRoomy && name));
}

// Where tiles are too small for names, each colour goes by the words that are most its own.
function familyLegend() {
  const members = new Map(data.map.families.map((family) => [family, []]));
  for (const [topic, family] of families) members.get(family).push(topic);
  return el("div", { class: "legend" }, [...members.values()].map((family) => {
    const uses = new Map();
    for (const topic of family) {
      const [numbers, shares] = words.byTopic[topic];
      numbers.forEach((word, at) =>
        uses.set(word, (uses.get(word) ?? 0) + shares[at] * words.sizes[topic]));
    }
    const worth = ([word, share]) => share * share / words.overall[word];
    const best = [...uses].sort((a, b) => worth(b) - worth(a)).slice(0, 3);
    return el("span", { class: "clip", style: { background: familyColour(family[0], 83) } },
      best.map(([word]) => words.texts[word]).join(", "));
  }));
}

function mapCard() {
  const count = data.map.order.length;
  const holder = el("div", { id: "map", class: count > 150 ? "dense" : "" });
  whenSized(holder, (width, height) => {
    const matches = search(state.query);
    holder.replaceChildren(...tileBoxes(width, height).map((box) => tile(box, matches)));
  });
  const extent = count < topics.length ? ` These are the ${whole(count)} largest.` : "";
  return card(`${capital(noun)} map`,
    `Area is share. ${capital(nouns)} that use like words lie together, in one colour.${extent}`,
    holder, count > 40 && familyLegend());
}

function redrawMap() {
  const holder = byId("map");
  drawers.get(holder)(holder.clientWidth, holder.clientHeight);
}
