// Where the boxes' labels go on the screen, so that no two overlap.
const LABEL = { font: "13px system-ui, sans-serif", height: 18, padding: 4, most: 40 };
const ruler = document.createElement("canvas").getContext("2d");

// Earlier marks choose first. One with no room for its name gets its number, or else nothing.
// Returns each placed label's mark, text and rectangle.
function placeLabels(marks, viewport) {
  ruler.font = LABEL.font;
  const placed = [];
  const isFree = (a) =>
    a.x >= 0 && a.x + a.width <= viewport.width &&
    a.y >= 0 && a.y + LABEL.height <= viewport.height &&
    placed.every(
      (b) => a.x > b.x + b.width || b.x > a.x + a.width || Math.abs(a.y - b.y) > LABEL.height,
    );
  for (const mark of marks.slice(0, LABEL.most)) {
    const [x, y, z, , , height] = mark.box;
    const anchors = [[x, y, z + height / 2], [x, y, z], ...mark.outline.slice(0, 4)];
    const spots = anchors.map((anchor) => viewport.project(anchor));
    const options = [mark.label.slice(0, 40), mark.number].flatMap((text) => {
      const width = Math.ceil(ruler.measureText(text).width) + 2 * LABEL.padding;
      return spots.map(([u, v]) => ({ mark, text, width, x: u - width / 2, y: v - LABEL.height / 2 }));
    });
    const free = options.find(isFree);
    if (free) placed.push(free);
  }
  return placed;
}

function labelAt(labels, x, y) {
  return labels.find((a) => x >= a.x && x <= a.x + a.width && y >= a.y && y <= a.y + LABEL.height);
}

function labelElement({ mark, text, x, y, width }) {
  const element = document.createElement("span");
  element.className = mark.dashed ? "tag hollow" : "tag";
  element.textContent = text;
  element.style.cssText = `left: ${x}px; top: ${y}px; width: ${width}px; --colour: rgb(${mark.shade})`;
  return element;
}
