// Intervals and tests for shares of documents. A sample is [count, size].

const Z_95 = 1.959964;
const FEW_DOCUMENTS = 10;
const FALSE_DISCOVERIES = 0.05;

// Wilson's 95% interval, which is sound for small counts and for 0.
function shareInterval(count, size) {
  const squared = Z_95 ** 2;
  const half = Z_95 * Math.sqrt(count * (1 - count / size) + squared / 4);
  return [-half, half].map((side) => Math.min(1, Math.max(0, (count + squared / 2 + side) / (size + squared))));
}

// Newcombe's 95% interval for the second share less the first.
function changeInterval(before, after) {
  const [first, second] = [before, after].map(([count, size]) => count / size);
  const [[firstLow, firstHigh], [secondLow, secondHigh]] = [before, after].map((each) => shareInterval(...each));
  return [
    second - first - Math.hypot(second - secondLow, firstHigh - first),
    second - first + Math.hypot(secondHigh - second, first - firstLow),
  ];
}

function logFactorial(n) {
  if (n < 16) return n < 2 ? 0 : Math.log(n) + logFactorial(n - 1);
  return n * Math.log(n) - n + Math.log(2 * Math.PI * n) / 2 + 1 / (12 * n) - 1 / (360 * n ** 3); // Stirling
}

const logChoices = (n, k) => logFactorial(n) - logFactorial(k) - logFactorial(n - k);

// Fisher's exact test, as twice the tail. Its terms soon vanish, however large the counts.
function chanceOfChange(before, after) {
  const hasRisen = after[0] / after[1] >= before[0] / before[1];
  const [[low, lowSize], [high, highSize]] = hasRisen ? [before, after] : [after, before];
  let term = Math.exp(logChoices(lowSize, low) + logChoices(highSize, high)
    - logChoices(lowSize + highSize, low + high));
  let tail = 0;
  for (let moved = 0; term > tail * 1e-12; moved++) {
    tail += term;
    term *= (low - moved) * (highSize - high - moved) / ((high + moved + 1) * (lowSize - low + moved + 1));
  }
  return Math.min(1, 2 * tail);
}

// Benjamini and Hochberg: the largest of many tests' chances that still counts as a finding.
function largestFinding(chances) {
  return [...chances].sort((a, b) => a - b)
    .findLast((chance, at) => chance <= FALSE_DISCOVERIES * (at + 1) / chances.length) ?? -1;
}

// Both tails of the normal distribution, by formula 26.2.17 of Abramowitz and Stegun.
function normalTails(z) {
  const t = 1 / (1 + 0.2316419 * z);
  const series = [1.330274429, -1.821255978, 1.781477937, -0.356563782, 0.31938153].reduce((sum, each) => (sum + each) * t, 0);
  return 2 * series * Math.exp(-z * z / 2) / Math.sqrt(2 * Math.PI);
}

// Each stratum is the samples [before, after]. Several are compared by Mantel and Haenszel's method.
function changeWithin(allStrata) {
  const strata = allStrata.filter(([[, n], [, m]]) => n > 0 && m > 0)
    .map((samples) => samples.map(([count, size]) => [Math.min(count, size), size]));
  if (strata.length === 1) {
    const [[before, after]] = strata;
    const change = after[0] / after[1] - before[0] / before[1];
    return { change, interval: changeInterval(before, after), chance: chanceOfChange(before, after) };
  }
  let [whole, excess, spread, byChance] = [0, 0, 0, 0];
  for (const [[a, n], [b, m]] of strata) {
    const [weight, pooled] = [n * m / (n + m), (a + b) / (n + m)];
    whole += weight;
    excess += weight * (b / m - a / n);
    spread += weight ** 2 * (a * (n - a) / n ** 3 + b * (m - b) / m ** 3);
    byChance += weight * pooled * (1 - pooled) * (n + m) / (n + m - 1);
  }
  const [change, half] = [excess / (whole || 1), Z_95 * Math.sqrt(spread) / (whole || 1)];
  const z = Math.max(0, Math.abs(excess) - 0.5) / Math.sqrt(byChance || 1);
  return { change, interval: [change - half, change + half], chance: Math.min(1, normalTails(z)) };
}

// Each change has a `chance`, an `interval`, and the `samples` that it rests on. Gives 1, 0 or −1.
function clearDirections(changes) {
  const limit = largestFinding(changes.map(({ chance }) => chance));
  return changes.map(({ change, interval, chance, samples }) => {
    const isClear = chance <= limit && interval[0] * interval[1] > 0 && samples[+(change > 0)][0] >= FEW_DOCUMENTS;
    return isClear ? Math.sign(change) : 0;
  });
}

// A group is thin if a handful of documents would make a spike in it.
function thinGroups(sizes) {
  const filled = sizes.filter(Boolean).sort((a, b) => a - b);
  const usual = filled[filled.length >> 1] ?? 0;
  const least = Math.max(FEW_DOCUMENTS, Math.min(3 * FEW_DOCUMENTS, Math.ceil(usual / 5)));
  return { usual, isThin: sizes.map((size) => size < least) };
}
