// The page's state and controls. Users' words reach it only as textContent.
const $ = (id) => document.getElementById(id);
const content = JSON.parse($("content").textContent);
const stage = $("stage");
const dashes = new deck.PathStyleExtension({ dash: true });
const RUNNER_UP = [110, 115, 122];

let view, cloud, camera, selected, pressed;
let marks = []; // all of the view's
let shown = []; // those that pass the filters
let labels = []; // those on the screen
let isFitted = true; // until the user zooms or moves, the scan follows the window's size

const canvas = new deck.Deck({
  parent: stage,
  views: orbitView,
  controller: { doubleClickZoom: false, keyboard: false },
  onViewStateChange: ({ viewState }) => moveTo(viewState),
  onLoad: () => (canvas.getCanvas().tabIndex = -1),
  onError: (error) => ($("hint").textContent = `This page needs WebGL 2: ${error.message}`),
});

function drawnMarks() {
  const belowCut = ({ box }) => box[2] - box[5] / 2 < $("ceiling").valueAsNumber;
  const others = shown.filter((mark) => belowCut(mark) && mark !== selected);
  return selected ? [selected, ...others] : others;
}

function layers() {
  const orbit = $("walls").checked ? camera.rotationOrbit : null;
  const width = (mark) => (mark === selected || mark.isAnswer ? 4.5 : mark.isFaint ? 1.2 : 2);
  const opacity = (mark) => (selected && mark !== selected ? 90 : 255);
  return [
    pointLayer(cloud, `points-${view.cloud}`, orbit, $("ceiling").valueAsNumber),
    new deck.PathLayer({
      id: "boxes",
      data: drawnMarks().reverse(),
      getPath: (mark) => mark.outline,
      getColor: (mark) => [...mark.shade, opacity(mark)],
      getWidth: width,
      getDashArray: (mark) => (mark.dashed ? [6, 5] : [0, 0]),
      widthUnits: "pixels",
      billboard: true,
      jointRounded: true,
      pickable: true,
      parameters: { depthCompare: "always" },
      extensions: [dashes],
    }),
  ];
}

function draw() {
  canvas.setProps({ viewState: camera, layers: layers() });
  const wanted = drawnMarks().filter((mark) => $("labels").checked || mark === selected);
  labels = placeLabels(wanted, viewportOf(camera, stage));
  $("tags").replaceChildren(...labels.map(labelElement));
}

function moveTo(next) {
  isFitted &&= next.zoom === camera.zoom && next.target.every((x, k) => x === camera.target[k]);
  camera = next;
  draw();
}

function resetCamera() {
  const direction = { rotationOrbit: -content.azimuth, rotationX: content.elevation };
  camera = fitted(direction, cloud.ends, stage);
  isFitted = true;
}

function select(mark) {
  selected = mark;
  for (const other of marks) {
    other.row.setAttribute("aria-selected", other === mark);
    other.row.tabIndex = other === (mark ?? shown[0]) ? 0 : -1;
  }
  if (!mark) return draw();
  // Not scrollIntoView, which would also scroll a page that holds this one.
  const panel = $("list").parentNode;
  const [row, frame] = [mark.row, panel].map((element) => element.getBoundingClientRect());
  if (row.top < frame.top || row.bottom > frame.bottom) panel.scrollBy(0, row.top - frame.top - 40);
  moveTo(showing(camera, mark, stage));
}

// Boxes have their class's colour; or side by side with the truth, their verdict's.
function restyle(mark, isComparing) {
  mark.isFaint = mark.faint || (isComparing && mark.verdict === "found");
  mark.dashed = mark.faint || (mark.group === "known" && isComparing);
  mark.shade = isComparing ? VERDICT_COLOURS[mark.verdict] : mark.faint ? RUNNER_UP : mark.colour;
  mark.row.style.setProperty("--colour", `rgb(${mark.shade})`);
  mark.row.querySelector(".tag").classList.toggle("hollow", mark.dashed);
  mark.row.querySelector(".note").textContent = `${mark.note} ${mark.reason ?? ""}`.trim();
}

function filter() {
  const isOfKind = (mark) => $("kind").selectedIndex === 0 || mark.kind === $("kind").value;
  const isSure = (mark) => (mark.score ?? 1) >= $("score").valueAsNumber;
  const isOfGroup = (mark) => [mark.group, "both"].includes($("show").value);
  const canJudge = !$("show").parentNode.hidden && !view.isGrounding;
  if (canJudge) {
    const sure = marks.filter(isSure);
    judge(...["predicted", "known"].map((group) => sure.filter((mark) => mark.group === group)));
    for (const verdict of ["right", "wrong", "missed"])
      $(verdict).value = sure.filter((mark) => isOfKind(mark) && mark.verdict === verdict).length;
  }
  const isComparing = canJudge && $("show").value === "both";
  $("tally").hidden = !canJudge;
  $("tally").classList.toggle("legend", isComparing);

  shown = marks.filter((mark) => isOfGroup(mark) && isOfKind(mark) && isSure(mark));
  for (const mark of marks) mark.row.hidden = true;
  for (const mark of shown) {
    mark.row.hidden = false;
    restyle(mark, isComparing);
  }
  $("count").textContent = `${shown.length} of ${marks.filter(isOfGroup).length} boxes`;
  $("score").nextSibling.value = $("score").valueAsNumber.toFixed(2);
  $("ceiling").nextSibling.value = `${($("ceiling").value - cloud.ends[0][2]).toFixed(1)} m`;
  select(shown.includes(selected) ? selected : null);
}

function listed(given, index, group) {
  const isTruth = group === "known" && view.predicted !== null;
  const number = `${isTruth ? "T" : ""}${index + 1}`;
  const isAnswer = view.isGrounding && group === "predicted" && index === 0;
  const label = isAnswer ? `Answer: ${given.name}, ${given.score.toFixed(2)}` : `${number} ${given.name}`;
  const row = $("row").content.firstElementChild.cloneNode(true);
  const words = { tag: label, score: given.score?.toFixed(2), text: given.text };
  for (const [part, text] of Object.entries(words))
    row.querySelector(`.${part}`).textContent = text ?? "";
  row.classList.toggle("answer", isAnswer);
  const mark = { ...given, group, number, label, isAnswer, row, order: index + 1e6 * isTruth };
  row.onclick = row.onfocus = () => select(mark);
  return mark;
}

function open(number) {
  const isNewScan = content.views[number].cloud !== view?.cloud;
  view = content.views[number];
  $("title").textContent = view.title;
  $("note").textContent = view.note;
  $("warning").textContent = view.warning;
  marks = ["predicted", "known"].flatMap((group) =>
    (view[group] ?? []).map((mark, index) => listed(mark, index, group)),
  );
  const kinds = [...new Set(marks.map((mark) => mark.kind))].sort();
  $("kind").replaceChildren(...["All", ...kinds].map((kind) => new Option(kind, kind)));
  $("list").replaceChildren(...marks.map((mark) => mark.row));
  $("score").value = Math.floor(100 * view.minScore) / 100;
  $("score").parentNode.hidden = !view.predicted;
  $("show").parentNode.hidden = !(view.predicted && view.known.length);
  if ($("show").parentNode.hidden) $("show").value = view.predicted ? "predicted" : "known";
  if (isNewScan) {
    cloud = unpackCloud(content.clouds[view.cloud]);
    const [min, max] = [cloud.low[2], cloud.low[2] + 65536 * cloud.step[2]];
    Object.assign($("ceiling"), { min, max, value: cloud.ceiling ?? max });
    resetCamera();
  }
  filter();
}

// Only the keys that act are cancelled, so the browser keeps all its own.
function onKeys(element, act) {
  element.addEventListener("keydown", (event) => {
    if (!(event.ctrlKey || event.metaKey || event.altKey) && act(event)) event.preventDefault();
  });
}

function reset() {
  resetCamera();
  draw();
}

onKeys(stage, (event) => {
  const next = afterKey(camera, event, stage);
  if (next) moveTo(next);
  if (event.key === "0") reset();
  return next || event.key === "0";
});
onKeys($("list"), ({ key }) => {
  const at = shown.indexOf(selected);
  const next = shown[{ ArrowDown: at + 1, ArrowUp: at - 1, Home: 0, End: shown.length - 1 }[key]];
  next?.row.focus({ preventScroll: true });
  if (next) select(next);
  return next;
});
document.addEventListener("keydown", ({ key }) => {
  if (key === "Escape") select(null);
});

// Not deck's own click, which takes a slow machine's for a long press.
stage.addEventListener("pointerdown", (event) => (pressed = event), true);
stage.addEventListener("click", ({ offsetX: x, offsetY: y }) => {
  stage.focus({ preventScroll: true });
  if (!pressed || Math.hypot(x - pressed.offsetX, y - pressed.offsetY) > 4) return;
  const label = labelAt(labels, x, y);
  const hit = label ? { object: label.mark } : canvas.pickObject({ x, y, radius: 3 });
  select(hit && (hit.object ?? smallestMarkAround(cloud, hit.index, shown)));
});
stage.addEventListener("contextmenu", (event) => event.preventDefault());

$("view").append(...content.views.map(({ title }) => new Option(title)));
$("view").hidden = content.views.length === 1;
$("view").onchange = () => open($("view").selectedIndex);
for (const id of ["show", "kind", "score", "ceiling", "walls", "labels"]) $(id).oninput = filter;
$("reset").onclick = reset;
$("save").onclick = () => savePng({ stage, camera, layers: layers(), labels, title: view.title });
for (const [verdict, colour] of Object.entries(VERDICT_COLOURS))
  $("tally").style.setProperty(`--${verdict}`, `rgb(${colour})`);
open(0);
new ResizeObserver(() => {
  if (isFitted) camera = fitted(camera, cloud.ends, stage);
  draw();
}).observe(stage);
