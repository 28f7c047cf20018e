// The topic map: a tile for each topic, as large as its share, beside those with like words.

const FAMILY_HUES = [215, 24, 150, 340, 270, 52, 185, 95];
const [LINE, TILE_PADDING] = [14, 10]; // pixels, as in the style sheet
const BEST_SHAPE = 1.7; // Wide tiles hold names better than square ones.
const mapPlaces = numbered(data.map.order);

// Where the model has groups, they are the families.
function familyOf(number) {
  const topic = topics[number];
  return groups.length ? groupOf(topic).group : data.map.families[mapPlaces.get(largestPart(topic.parts))];
}

function familyColour(number, lightness) {
  const family = familyOf(number);
  if (family == null) return `hsl(0 0% ${lightness}%)`;
  const hue = FAMILY_HUES[family % FAMILY_HUES.length] + 13 * Math.floor(family / FAMILY_HUES.length);
  return `hsl(${hue} 58% ${lightness}%)`;
}

// The topics on show, as lists by family, in the order of the map.
function mapFamilies() {
  const placed = byShare
    .map(({ topic, parts, share }) => ({ topic, share, place: mapPlaces.get(largestPart(parts)) }))
    .filter(({ place }) => place != null)
    .sort((a, b) => a.place - b.place);
  const families = new Map(placed.map(({ topic }) => [familyOf(topic), []]));
  for (const each of placed) {
    // Even a dead topic can be pointed at.
    families.get(familyOf(each.topic)).push({ ...each, share: Math.max(each.share, 0.05 / placed.length) });
  }
  return [...families.values()];
}

// A box for each item. They are parted at a wide gap, but not so as to leave a sliver.
function boxesFor(items, { x, y, across, down }) {
  if (items.length < 2) return items.map((item) => ({ ...item, x, y, across, down }));
  const all = total(items.map((item) => item.share));
  let [before, best] = [0, { worth: -1 }];
  for (let cut = 1; cut < items.length; cut++) {
    const part = (before += items[cut - 1].share) / all;
    const worth = ((data.map.gaps[items[cut].place - 1] ?? 0) + 0.5) * (part * (1 - part)) ** 2;
    if (worth > best.worth) best = { worth, cut, part };
  }
  const { cut, part } = best;
  const ways = [
    [{ x, y, down, across: across * part }, { x: x + across * part, y, down, across: across * (1 - part) }],
    [{ x, y, across, down: down * part }, { x, y: y + down * part, across, down: down * (1 - part) }],
  ];
  const misfit = (boxes) => largest(boxes.map((box) => Math.abs(Math.log(box.across / box.down / BEST_SHAPE))));
  const [first, second] = ways[+(misfit(ways[1]) < misfit(ways[0]))];
  return [...boxesFor(items.slice(0, cut), first), ...boxesFor(items.slice(cut), second)];
}

const ruler = document.createElement("canvas").getContext("2d");
ruler.font = `600 12px ${getComputedStyle(document.body).fontFamily}`;

// A name is shown whole or not at all, so its lines are counted first.
function linesFor(text, across) {
  const room = across - TILE_PADDING;
  let [lines, used] = [1, 0];
  for (const piece of text.split(/(?<=[ \u200b])/)) {
    const width = ruler.measureText(piece).width;
    if (width > room) return Infinity;
    [lines, used] = used + width > room ? [lines + 1, width] : [lines, used + width];
  }
  return lines;
}

const breakable = (name) => name.replace(/[._/]/g, "$&\u200b");
const placedAt = ({ x, y, across, down }) =>
  ({ left: `${x}px`, top: `${y}px`, width: `${across}px`, height: `${down}px` });
const tiles = new Map();

function labelTile(topic) {
  if (!tiles.has(topic)) return;
  const { node, across, down } = tiles.get(topic);
  const [number, name] = [hasClasses ? "" : `${topic} `, breakable(topics[topic].name)];
  const fits = (text) => LINE * linesFor(text, across) <= down - 6;
  refill(node, fits(number + name) ? el("span", {}, el("b", {}, number), name)
    : number && fits(number.trim()) && el("span", {}, el("b", {}, number)));
}

function tile(box) {
  const style = { ...placedAt(box), background: familyColour(box.topic, 85) };
  const node = el("div", { class: "tile", "data-topic": box.topic, style });
  tiles.set(box.topic, { ...box, node });
  labelTile(box.topic);
  return node;
}

function familyRegion(box) {
  const { members, y, across, down } = box;
  const group = groups.length > 0 && groups[familyOf(members[0].topic)];
  const strip = group && members.length > 1 ? LINE * linesFor(breakable(group.name), across) + 7 : Infinity;
  if (strip > 0.6 * down) return boxesFor(members, box).map(tile);
  const style = { ...placedAt({ ...box, down: strip }), background: familyColour(members[0].topic, 72) };
  return [
    el("div", { class: "region", "data-group": group.group, style }, el("span", {}, breakable(group.name))),
    boxesFor(members, { ...box, y: y + strip, down: down - strip }).map(tile),
  ];
}

function markTiles(kind, holds) {
  for (const [topic, { node }] of tiles) node.classList.toggle(kind, holds(topic));
}

// A group is marked by its name, or by its tiles where there was no room for that.
function markChosenTiles() {
  const regions = [...byId("map").querySelectorAll(".region")];
  const isNamed = regions.filter((each) => each.classList.toggle("chosen", +each.dataset.group === state.group));
  markTiles("chosen", (topic) =>
    (state.group == null ? topic === state.topic : !isNamed.length && familyOf(topic) === state.group));
}

function markFoundTiles() {
  const found = new Set(listing.found?.matches.map((match) => match.topic));
  byId("map").classList.toggle("searching", listing.found != null);
  markTiles("found", (topic) => found.has(topic));
}

// Where tiles are too small for names and there are no groups, a colour goes by its own words.
function familyLegend(families) {
  return el("div", { class: "legend" }, families.map((members) =>
    el("span", { style: { background: familyColour(members[0].topic, 85) } },
      topWordsText(partsOf(members.map(({ topic }) => topics[topic])), 3))));
}

// The list has all that the map has, and it serves the keyboard and screen readers.
function mapCard() {
  const families = mapFamilies();
  const count = families.flat().length;
  const pointed = el("p", { class: "note pointed" });
  const placeAt = ({ target }) => target.closest("[data-topic], [data-group]")?.dataset ?? {};
  const holder = el("div", {
    id: "map", class: count > 150 ? "dense" : "", role: "img", "aria-label": `The ${nouns} of the list, as tiles`,
    onclick(event) {
      const { topic, group } = placeAt(event);
      if (topic ?? group) go(topic ? { topic: +topic, group: null } : { group: +group });
    },
    onmouseover(event) {
      const { topic } = placeAt(event);
      setText(pointed, topic ? `${titleOf(+topic)}: ${sizeInWords(topics[topic].share)}` : "");
    },
    onmouseleave: () => setText(pointed, ""),
  });
  tiles.clear();
  whenSized(holder, (across, down) => {
    const items = families.map((members) =>
      ({ members, place: members[0].place, share: total(members.map((each) => each.share)) }));
    const inset = (box) => ({ ...box, across: Math.max(1, box.across - 2), down: Math.max(1, box.down - 2) });
    refill(holder, boxesFor(items, { x: 0, y: 0, across, down }).map(inset).map(familyRegion));
    markChosenTiles();
    markFoundTiles();
  });
  const extent = count < byShare.length ? ` These are the ${whole(count)} largest.` : "";
  return card(`${capital(noun)} map`,
    `Area is the share of ${sharesAreOf}. ${capital(nouns)} that use like words lie together, in one colour.${extent}`,
    el("div", { class: "map-frame" }, holder, pointed), count > 40 && !groups.length && familyLegend(families));
}
