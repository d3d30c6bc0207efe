// The view as a PNG at three times the screen's size, with its title and its labels' captions.
const EXPORT = { scale: 3, font: "42px system-ui, sans-serif", line: 56, column: 1100 };

function wrapped(text, width) {
  ruler.font = EXPORT.font;
  const lines = [""];
  for (const word of text.split(" ")) {
    if (ruler.measureText(lines.at(-1) + word).width > width) lines.push("    ");
    lines[lines.length - 1] += `${word} `;
  }
  return lines;
}

async function savePng({ stage, camera, layers, labels, title }) {
  const { scale, line } = EXPORT;
  const large = new deck.Deck({
    parent: stage,
    views: orbitView,
    viewState: camera,
    layers,
    useDevicePixels: scale,
  });
  do await new Promise(requestAnimationFrame);
  while (!large.isInitialized || large.getCanvas().width < 2 * stage.clientWidth);

  const source = large.getCanvas();
  const described = labels.map(({ mark }) => mark).filter((mark) => mark.text);
  const captions = described
    .sort((a, b) => a.order - b.order)
    .flatMap((mark) =>
      wrapped(`${mark.label}: ${mark.text}`, EXPORT.column).map((text) => [text, mark.shade]),
    );
  const sheet = document.createElement("canvas");
  sheet.width = source.width + (captions.length ? EXPORT.column + 60 : 0);
  const heading = wrapped(title, sheet.width - 60);
  const top = line * (heading.length + 1);
  sheet.height = top + Math.max(source.height, line * (captions.length + 1));

  const pen = sheet.getContext("2d");
  Object.assign(pen, { font: EXPORT.font, fillStyle: "white" });
  pen.fillRect(0, 0, sheet.width, sheet.height);
  large.redraw("save"); // a WebGL canvas can be read only in the task that drew it
  pen.drawImage(source, 0, top);
  large.finalize();
  pen.fillStyle = "#1c1e21";
  heading.forEach((text, k) => pen.fillText(text, 30, line * (k + 1)));
  captions.forEach(([text, colour], k) => {
    pen.fillStyle = `rgb(${colour})`;
    pen.fillText(text, source.width + 20, top + line * (k + 1));
  });

  pen.setTransform(scale, 0, 0, scale, 0, top);
  Object.assign(pen, { font: LABEL.font, textBaseline: "middle" });
  for (const { mark, text, x, y, width } of labels) {
    const colours = [`rgb(${mark.shade})`, "white"];
    if (mark.dashed) colours.reverse();
    pen.fillStyle = colours[0];
    pen.fillRect(x, y, width, LABEL.height);
    pen.fillStyle = colours[1];
    pen.fillText(text, x + LABEL.padding, y + LABEL.height / 2 + 1);
  }
  const link = { href: sheet.toDataURL("image/png"), download: `${title.slice(0, 80)}.png` };
  Object.assign(document.createElement("a"), link).click();
}
