// Matching predictions with the ground truth, among the boxes that pass the filters.
const MATCH_IOU = 0.25;
const VERDICT_COLOURS = {
  right: [20, 125, 60], // a true positive
  wrong: [205, 35, 35], // a false positive
  missed: [30, 90, 205], // a false negative
  found: [110, 115, 122], // the ground truth that a true positive matches
};

// Returns the IoU of two boxes [x, y, z, dx, dy, dz].
function boxIou(a, b) {
  const overlap = (axis) => {
    const sizeA = a[3 + axis];
    const sizeB = b[3 + axis];
    return Math.max(0, Math.min((sizeA + sizeB) / 2 - Math.abs(a[axis] - b[axis]), sizeA, sizeB));
  };
  const intersection = overlap(0) * overlap(1) * overlap(2);
  return intersection / (boxVolume(a) + boxVolume(b) - intersection + 1e-8);
}

// Sets each annotation's `verdict`, and a `reason` to show. Predictions come best first, and each
// true object is matched once, by a prediction of its class.
function assignVerdicts(predictions, truths) {
  for (const truth of truths) {
    truth.verdict = "missed";
    truth.reason = "Missed.";
  }
  const describe = ({ truth, iou }) => `IoU ${iou.toFixed(2)} with ${truth.label}`;
  for (const prediction of predictions) {
    const overlaps = truths
      .map((truth) => ({ truth, iou: boxIou(prediction.box, truth.box) }))
      .filter(({ iou }) => iou >= MATCH_IOU)
      .sort((a, b) => b.iou - a.iou);
    const isSameClass = (truth) => truth.className === prediction.className;
    const match = overlaps.find(({ truth }) => isSameClass(truth) && truth.verdict === "missed");
    prediction.verdict = match ? "right" : "wrong";
    if (match) {
      prediction.reason = `Right: ${describe(match)}. ${match.truth.caption}`;
      match.truth.verdict = "found";
      match.truth.reason = `Found as ${prediction.label}.`;
    } else if (overlaps.length) {
      const cause = isSameClass(overlaps[0].truth) ? "is found already" : "is of another class";
      prediction.reason = `Wrong: ${describe(overlaps[0])}, which ${cause}.`;
    } else {
      prediction.reason = "Wrong: no known object is there.";
    }
  }
}
