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

// Each pair has the samples `before` and `after`. It gains a change, an interval and a direction.
function judgedChanges(pairs) {
  const chances = pairs.map(({ before, after }) => chanceOfChange(before, after));
  const limit = largestFinding(chances);
  return pairs.map((each, at) => {
    const { before, after } = each;
    const change = after[0] / after[1] - before[0] / before[1];
    const interval = changeInterval(before, after);
    const isClear = chances[at] <= limit && interval[0] * interval[1] > 0
      && (change > 0 ? after : before)[0] >= FEW_DOCUMENTS;
    return { ...each, change, interval, direction: isClear ? Math.sign(change) : 0 };
  });
}

// A group is thin if a handful of documents would make a spike in it.
function thinGroups(sizes) {
  const filled = sizes.filter(Boolean).sort((a, b) => a - b);
  const usual = filled[filled.length >> 1] ?? 0;
  const least = Math.max(FEW_DOCUMENTS, Math.min(3 * FEW_DOCUMENTS, Math.ceil(usual / 5)));
  return { usual, isThin: sizes.map((size) => size < least) };
}
