// A fold's exact counts at a threshold, and the measures that follow from them.

const quotient = (above, below) => (below ? above / below : 0);
const MEASURES = {
  recall: ({ tp, fn }) => tp / (tp + fn),
  precision: ({ tp, fp }) => quotient(tp, tp + fp),
  "false-alarm rate": ({ fp, tn }) => fp / (fp + tn),
  "share flagged": ({ tp, fp, fn, tn }) => (tp + fp) / (tp + fp + fn + tn),
  "F-measure": ({ tp, fp, fn }) => quotient(2 * tp, 2 * tp + fp + fn),
  "G-mean": ({ tp, fp, fn, tn }) => Math.sqrt((tp * tn) / ((tp + fn) * (fp + tn))),
  MCC: ({ tp, fp, fn, tn }) => quotient(tp * tn - fp * fn, Math.sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn))),
};

// The counts when so many units of the positives and of the negatives are flagged.
function countsOf({ positives, negatives }, [caught, alarms]) {
  const [tp, fp] = [caught * positives.unit, alarms * negatives.unit];
  return { tp, fp, fn: Math.max(positives.total - tp, 0), tn: Math.max(negatives.total - fp, 0) };
}

const flaggedAtStop = (curve, stop) => [curve.positives.flagged[stop], curve.negatives.flagged[stop]];

// Every threshold whose counts are stored, in rising order: the stops, and both edges of each bin that holds a score.
function storedThresholds(curve) {
  if (curve.stored) return curve.stored;
  const sizesByBin = new Map();
  [curve.positives, curve.negatives].forEach(({ bins: [gaps, sizes] }, side) => {
    let bin = 0;
    gaps.forEach((gap, at) => {
      bin += gap;
      for (const edge of [bin, bin + 1]) if (!sizesByBin.has(edge)) sizesByBin.set(edge, [0, 0]);
      sizesByBin.get(bin)[side] = sizes[at];
    });
  });
  const stored = curve.thresholds.map((threshold, stop) => ({ threshold, flagged: flaggedAtStop(curve, stop) }));
  let flagged = [0, 0];
  for (const [bin, sizes] of [...sizesByBin].sort(([a], [b]) => b - a)) {
    flagged = flagged.map((sum, side) => sum + sizes[side]);
    stored.push({ threshold: Number(`${bin}e${-curve.decimals}`), flagged });
  }
  return (curve.stored = stored.sort((a, b) => a.threshold - b.threshold));
}

// The wanted threshold with its counts. If those are not known, the nearest stored threshold with its own.
function countAt(curve, wanted) {
  const stored = storedThresholds(curve);
  const above = stored.find(({ threshold }) => threshold >= wanted) ?? stored.at(-1);
  const below = stored.findLast(({ threshold }) => threshold <= wanted) ?? stored[0];
  // Counts only fall as the threshold rises, so between two that agree they are the same.
  const isKnown = `${above.flagged}` === `${below.flagged}`;
  const nearest = above.threshold - wanted < wanted - below.threshold ? above : below;
  return { threshold: isKnown ? wanted : nearest.threshold, counts: countsOf(curve, nearest.flagged), flagged: nearest.flagged };
}

// A threshold that catches at least that share of the positives, and flags no more rows than it must.
// Of those that flag the same rows, it is the shortest to write.
function thresholdForRecall(curve, recall) {
  const stored = storedThresholds(curve);
  const highest = stored.findLast(({ flagged }) => MEASURES.recall(countsOf(curve, flagged)) >= recall - 1e-9) ?? stored[0];
  const alike = stored.filter(({ flagged }) => `${flagged}` === `${highest.flagged}`).map(({ threshold }) => threshold);
  return alike.sort((a, b) => `${a}`.length - `${b}`.length)[0];
}

// The least and the most that the errors cost. A price is a number, or else a column's name. A column's sums are
// stored only at the stops, so between two of those the ends can differ.
function costOf(curve, { counts, flagged }, prices) {
  const [misses, alarms] = [["fn", curve.positives], ["fp", curve.negatives]].map(([error, tally], side) => {
    if (typeof prices[error] === "number") return [0, 1].map(() => prices[error] * counts[error]);
    const around = [tally.flagged.findLastIndex((units) => units >= flagged[side]), tally.flagged.findIndex((units) => units <= flagged[side])];
    return around.map((stop) => tally.costs[stop]).sort((a, b) => a - b);
  });
  return misses.map((cost, end) => cost + alarms[end]);
}
