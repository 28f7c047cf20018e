// Tables of counts, whose headings and first column stay in view.

const LEAST_SHADED_DOCUMENTS = 5;
const DEEPEST_SHADE_RATIO = 3;
const SHADES_EXPLAINED = "Blue is well above the row's overall share, and orange well below it.";

// `rowOf` gives an item's heading and its cells.
function pinnedTable(description, corner, columns, items, rowOf, foot = null) {
  const body = el("tbody");
  const more = inLots(items, 50, body, (item) => {
    const [heading, cells] = rowOf(item);
    return el("tr", {}, el("th", { scope: "row" }, heading), cells);
  });
  const headings = [corner, ...columns].map((each) => el("th", { scope: "col" }, each));
  return [
    el("div", { class: "pinned", role: "region", tabindex: 0, "aria-label": description },
      el("table", {}, el("thead", {}, el("tr", {}, headings)), body, foot)),
    more,
  ];
}

// Its content is built when it is first opened.
function onDemand(title, build) {
  const holder = el("div", { class: "trend-parts" });
  const ontoggle = () => holder.hasChildNodes() || fill(holder, {}, [build()]);
  return el("details", { class: "on-demand", ontoggle }, el("summary", {}, title), holder);
}

const sizedHeading = (label, size) =>
  [el("bdi", {}, label), el("span", { class: "group-size" }, `${estimateSign()}${whole(size)} in all`)];

// By the near end of the interval, so that a few documents get no strong colour. Even the deepest
// shades are light, and so one dark ink is legible on them all.
function heatShade(count, size, overall) {
  const [low, high] = shareInterval(count, size);
  const isAbove = low > overall && count >= LEAST_SHADED_DOCUMENTS;
  if (!isAbove && high >= overall) return "";
  const ratio = isAbove ? low / overall : overall / high;
  const depth = 0.2 + 0.8 * Math.min(1, Math.log(ratio) / Math.log(DEEPEST_SHADE_RATIO));
  const deepest = isAbove ? [125, 168, 238] : [245, 184, 112];
  return `rgb(${deepest.map((level) => Math.round(255 - depth * (255 - level))).join(" ")})`;
}

// With `showsSizes`, each cell gives its own group's size, which its column's heading cannot.
function heatCells(counts, sizes, showsSizes = false) {
  const overall = total(counts) / total(sizes);
  return counts.map((count, at) => {
    const size = sizes[at];
    if (!size) return el("td", { class: "count" }, "–");
    return el("td", { class: "count", style: { background: heatShade(count, size, overall) } },
      estimateSign(), el("b", {}, whole(count)), showsSizes && ` of ${whole(size)}`,
      count > 0 && el("span", {}, percent(count / size)));
  });
}

// Topics by groups. `order` has the places of the groups to show.
function topicsByGroups(description, labels, { sizes, of, without }, order = [...labels.keys()]) {
  const ordered = (values) => order.map((at) => values[at]);
  const columns = order.map((at) => sizedHeading(labels[at], sizes[at]));
  const foot = without?.some(Boolean) && el("tfoot", {}, el("tr", {},
    el("th", { scope: "row" }, `No ${noun}, besides those`), ordered(without).map((count) => numberCell(whole(count)))));
  return pinnedTable(description, capital(noun), columns, byShare,
    ({ topic }) => [topicLink(topic), heatCells(ordered(of(topic)), ordered(sizes))], foot);
}

// One topic's numbers, with a row for each group.
function sharesTable(description, corner, labels, counts, sizes) {
  const columns = ["Documents", "Out of", "Share", "95% interval"];
  return pinnedTable(description, corner, columns, [...labels.keys()], (at) => {
    const [count, size] = [counts[at], sizes[at]];
    const shares = size ? [percent(count / size), shareInterval(count, size).map(percent).join(" to ")] : ["–", "–"];
    return [el("bdi", {}, labels[at]), [documentCount(count), documentCount(size), ...shares].map((text) => el("td", { class: "number" }, text))];
  });
}
