// Where the boxes' labels go on the screen, so that no two overlap.
// A label has an `annotation`, its `text`, and its rectangle's `x`, `y` and `width` in pixels.
const LABEL = { font: "13px system-ui, sans-serif", height: 18, padding: 4 };
const MAX_LABELS = 40;
const MAX_LABEL_LETTERS = 40;
const measuringContext = document.createElement("canvas").getContext("2d");

// Tells whether a label is wholly on the screen, and clear of those already placed.
function hasRoom(label, placed, viewport) {
  const isOnScreen =
    label.x >= 0 && label.x + label.width <= viewport.width &&
    label.y >= 0 && label.y + LABEL.height <= viewport.height;
  const isClearOf = (other) =>
    label.x > other.x + other.width ||
    other.x > label.x + label.width ||
    Math.abs(label.y - other.y) > LABEL.height;
  return isOnScreen && placed.every(isClearOf);
}

// Lists the labels that a box could get, best first: its name unless `isBrief`, then its number
// alone, each at the middle of its top, at its top corners, and at its centre.
function candidateLabels(annotation, viewport, isBrief) {
  const [x, y, z, , , height] = annotation.box;
  const anchors = [[x, y, z + height / 2], ...annotation.outline.slice(0, 4), [x, y, z]];
  const pixels = anchors.map((anchor) => viewport.project(anchor));
  const name = annotation.label.slice(0, MAX_LABEL_LETTERS);
  const texts = isBrief ? [annotation.number] : [name, annotation.number];
  return texts.filter(Boolean).flatMap((text) => {
    const width = Math.ceil(measuringContext.measureText(text).width) + 2 * LABEL.padding;
    return pixels.map(([column, row]) => ({
      annotation,
      text,
      width,
      x: column - width / 2,
      y: row - LABEL.height / 2,
    }));
  });
}

// Returns the labels to show. Earlier annotations choose first, and one with no room gets none.
// With `isBrief`, each is a number alone.
function placeLabels(annotations, viewport, isBrief) {
  measuringContext.font = LABEL.font;
  const placed = [];
  for (const annotation of annotations.slice(0, MAX_LABELS)) {
    const candidates = candidateLabels(annotation, viewport, isBrief);
    const label = candidates.find((candidate) => hasRoom(candidate, placed, viewport));
    if (label) placed.push(label);
  }
  return placed;
}

// Returns the label that covers a pixel, if any does.
function labelAt(labels, x, y) {
  return labels.find(
    (label) =>
      x >= label.x && x <= label.x + label.width && y >= label.y && y <= label.y + LABEL.height,
  );
}

// Makes the element that shows a label over the picture.
function labelElement({ annotation, text, x, y, width }) {
  const element = document.createElement("span");
  element.className = annotation.isDashed ? "tag hollow" : "tag";
  element.textContent = text;
  element.style.cssText =
    `left: ${x}px; top: ${y}px; width: ${width}px; --colour: rgb(${annotation.drawnColour})`;
  return element;
}
