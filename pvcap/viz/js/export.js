// The view as a PNG at three times the screen's size, with its title and its labels' captions.
const EXPORT = {
  scale: 3,
  font: "42px system-ui, sans-serif",
  // In the PNG's pixels.
  lineHeight: 56,
  legendWidth: 1100,
  margin: 30,
  legendIndent: 20,
};
const MAX_FILE_NAME_LETTERS = 80;

// Breaks text into lines of at most `width` pixels. Lines after the first are indented.
function wrapText(text, width) {
  measuringContext.font = EXPORT.font;
  const lines = [""];
  for (const word of text.split(" ")) {
    if (measuringContext.measureText(lines.at(-1) + word).width > width) lines.push("    ");
    lines[lines.length - 1] += `${word} `;
  }
  return lines;
}

// Makes a second deck.gl instance at the export's scale, and waits until its canvas has that size.
async function createLargeDeck(stage, camera, layers) {
  const largeDeck = new deck.Deck({
    parent: stage,
    views: orbitView,
    viewState: camera,
    layers,
    useDevicePixels: EXPORT.scale,
  });
  do await new Promise(requestAnimationFrame);
  while (!largeDeck.isInitialized || largeDeck.getCanvas().width < 2 * stage.clientWidth);
  return largeDeck;
}

// Returns the `text` and `colour` of each line of the labelled boxes' captions, in the list's order.
function legendLines(labels) {
  return labels
    .map(({ annotation }) => annotation)
    .filter((annotation) => annotation.caption)
    .sort((a, b) => a.slot - b.slot)
    .flatMap((annotation) => {
      const lines = wrapText(`${annotation.label}: ${annotation.caption}`, EXPORT.legendWidth);
      return lines.map((text) => ({ text, colour: annotation.drawnColour }));
    });
}

// Paints labels as they look on the screen, on a 2D context whose units are the screen's pixels.
function paintLabels(context, labels) {
  context.font = LABEL.font;
  context.textBaseline = "middle";
  for (const { annotation, text, x, y, width } of labels) {
    const colour = `rgb(${annotation.drawnColour})`;
    context.fillStyle = annotation.isDashed ? "white" : colour;
    context.fillRect(x, y, width, LABEL.height);
    context.fillStyle = annotation.isDashed ? colour : "white";
    context.fillText(text, x + LABEL.padding, y + LABEL.height / 2 + 1);
  }
}

// Draws the title, the picture under it and the legend to its right, and downloads the result.
async function savePng({ stage, camera, layers, labels, title }) {
  const { scale, lineHeight, legendWidth, margin, legendIndent } = EXPORT;
  const largeDeck = await createLargeDeck(stage, camera, layers);
  const picture = largeDeck.getCanvas();
  const legend = legendLines(labels);

  const sheet = document.createElement("canvas");
  sheet.width = picture.width + (legend.length ? legendWidth + 2 * margin : 0);
  const titleLines = wrapText(title, sheet.width - 2 * margin);
  const pictureTop = lineHeight * (titleLines.length + 1);
  sheet.height = pictureTop + Math.max(picture.height, lineHeight * (legend.length + 1));

  const context = sheet.getContext("2d");
  context.font = EXPORT.font;
  context.fillStyle = "white";
  context.fillRect(0, 0, sheet.width, sheet.height);
  largeDeck.redraw("save"); // a WebGL canvas can be read only in the task that drew it
  context.drawImage(picture, 0, pictureTop);
  largeDeck.finalize();

  context.fillStyle = "#1c1e21";
  titleLines.forEach((text, i) => context.fillText(text, margin, lineHeight * (i + 1)));
  legend.forEach(({ text, colour }, i) => {
    context.fillStyle = `rgb(${colour})`;
    context.fillText(text, picture.width + legendIndent, pictureTop + lineHeight * (i + 1));
  });
  context.setTransform(scale, 0, 0, scale, 0, pictureTop);
  paintLabels(context, labels);

  const link = document.createElement("a");
  link.href = sheet.toDataURL("image/png");
  link.download = `${title.slice(0, MAX_FILE_NAME_LETTERS)}.png`;
  link.click();
}
