// Predictions against ground truth, among the boxes that pass the filters.
const MATCH_IOU = 0.25;
const VERDICT_COLOURS = {
  right: [20, 125, 60],
  wrong: [205, 35, 35],
  missed: [30, 90, 205],
  found: [110, 115, 122],
};

function boxIou(a, b) {
  const volume = (box) => box[3] * box[4] * box[5];
  const overlap = (k) =>
    Math.max(0, Math.min((a[3 + k] + b[3 + k]) / 2 - Math.abs(a[k] - b[k]), a[3 + k], b[3 + k]));
  const shared = overlap(0) * overlap(1) * overlap(2);
  return shared / (volume(a) + volume(b) - shared + 1e-8);
}

// Sets each mark's `verdict` and `reason`. Predictions come best first, and each true object is
// found once, by a prediction of its own class.
function judge(predictions, truths) {
  for (const truth of truths) Object.assign(truth, { verdict: "missed", reason: "Missed." });
  for (const mark of predictions) {
    const overlaps = truths
      .map((truth) => ({ truth, iou: boxIou(mark.box, truth.box) }))
      .filter(({ iou }) => iou >= MATCH_IOU)
      .sort((a, b) => b.iou - a.iou);
    const match = overlaps.find(({ truth }) => truth.kind === mark.kind && truth.verdict === "missed");
    mark.verdict = match ? "right" : "wrong";
    const nearest = match ?? overlaps[0];
    const overlap = nearest && `IoU ${nearest.iou.toFixed(2)} with ${nearest.truth.label}`;
    if (match) {
      mark.reason = `Right: ${overlap}. ${match.truth.text}`;
      Object.assign(match.truth, { verdict: "found", reason: `Found as ${mark.label}.` });
    } else if (nearest) {
      const why = nearest.truth.kind === mark.kind ? "is found already" : "is of another class";
      mark.reason = `Wrong: ${overlap}, which ${why}.`;
    } else mark.reason = "Wrong: no known object is there.";
  }
}
