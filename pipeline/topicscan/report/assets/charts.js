// Line charts. Each is drawn at its true size, so that its labels stay legible in any window.

const svg = (tag, properties = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), properties, children);

const drawers = new WeakMap();
const resizing = new ResizeObserver((changes) => {
  for (const { target, contentRect } of changes) {
    if (!target.isConnected) resizing.unobserve(target);
    else if (contentRect.width) drawers.get(target)(contentRect.width, contentRect.height);
  }
});

function whenSized(node, draw) {
  drawers.set(node, draw);
  resizing.observe(node);
  return node;
}

function roundTicks(low, high, count) {
  const rough = (high - low || Math.abs(high) || 1) / count;
  const unit = 10 ** Math.floor(Math.log10(rough));
  const step = unit * [1, 2, 5, 10].find((factor) => factor * unit >= rough * 0.999);
  const first = Math.floor(low / step);
  const steps = Math.max(1, Math.ceil(high / step) - first);
  return Array.from({ length: steps + 1 }, (_, at) => +((first + at) * step).toPrecision(10));
}

// As many of the points' labels as fit, from left to right.
function spacedLabels(points, x, width) {
  let free = -Infinity;
  return points.filter((point) => {
    const half = 3.2 * point.label.length;
    const fits = x(point.x) - half >= free && x(point.x) + half <= width + 12;
    if (fits) free = x(point.x) + half + 22;
    return fits;
  });
}

// The runs of neighbouring points that a line joins.
function joinedRuns(points) {
  const runs = [[]];
  for (const point of points) {
    if (point.y == null || point.isApart) runs.push([]);
    else runs.at(-1).push(point);
  }
  return runs.filter((run) => run.length);
}

// A point has x, y (null for a gap), a label and a tip. It may have a kind, a range for the band,
// and `isApart` to stay off the line. A gap that `isWithheld` gets a cross. `lowest` and `highest` set the scale.
function lineChart(points, { height = 200, fromZero = false, lowest = null, highest = null, mean = null, format, description }) {
  const known = points.filter((point) => point.y != null);
  const values = known.map((point) => point.y);
  const low = fromZero ? 0 : lowest ?? Math.min(...values);
  const ticks = roundTicks(low, highest ?? Math.max(low, ...values), height > 150 || highest != null ? 4 : 2);
  const top = ticks.at(-1);
  const [first, last] = [points[0].x, points.at(-1).x];
  const y = (value) => 6 + (height - 28) * (top - Math.min(value, top)) / (top - ticks[0]);
  const left = 12 + 6.5 * largest(ticks.map((tick) => format(tick).length));
  const holder = el("div", { class: "chart", style: { height: `${height}px` } });

  return whenSized(holder, (width) => {
    const x = (at) => left + 8 + (width - left - 20) * (last > first ? (at - first) / (last - first) : 0.5);
    const level = (value, kind) =>
      svg("line", { class: kind, x1: left, x2: width, y1: y(value), y2: y(value) });
    const through = (run, valueOf) => run.map((point) => `${x(point.x)},${y(valueOf(point))}`).join("L");
    const runs = joinedRuns(points);
    const path = runs.map((run) => `M${through(run, (point) => point.y)}`);
    const band = runs.filter(([point]) => point.range).map((run) => {
      // A lone point's band needs some width.
      const wide = run.length > 1 ? run : [-0.15, 0.15].map((side) => ({ ...run[0], x: run[0].x + side }));
      return `M${through(wide, (point) => point.range[1])}L${through([...wide].reverse(), (point) => point.range[0])}Z`;
    });
    const radius = (point) => (point.kind === "chosen" ? 6 : point.kind === "thin" || height > 150 ? 2.6 : 1.8);
    holder.replaceChildren(svg("svg", { width, height, role: "img", "aria-label": description },
      ticks.map((tick) => [
        level(tick, "grid"),
        svg("text", { x: left - 6, y: y(tick) + 4, "text-anchor": "end" }, format(tick)),
      ]),
      spacedLabels(points, x, width).map((point) =>
        svg("text", { x: x(point.x), y: height - 5, "text-anchor": "middle" }, point.label)),
      band.length > 0 && svg("path", { class: "band", d: band.join("") }),
      mean != null && mean <= top && level(mean, "mean"),
      svg("path", { class: "line", d: path.join("") }),
      points.filter((point) => point.isWithheld).map((point) =>
        svg("path", { class: "withheld", d: `M${x(point.x) - 2},${y(ticks[0]) - 2}l4,4m0,-4l-4,4` })),
      known.map((point) => svg("circle",
        { class: `dot ${point.kind ?? ""}`, cx: x(point.x), cy: y(point.y), r: radius(point) },
        svg("title", {}, point.tip)))));
  });
}
