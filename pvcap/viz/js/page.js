// The page's state, and drawing it. Users' words reach the page only as textContent.
const byId = (id) => document.getElementById(id);
const content = JSON.parse(byId("content").textContent);
const stage = byId("stage");
const dashExtension = new deck.PathStyleExtension({ dash: true });
const GROUPS = ["predicted", "known"]; // a view's two lists of boxes; "known" is the ground truth
const FAINT_COLOUR = [110, 115, 122];
const LINE_WIDTH_PIXELS = { bold: 4.5, normal: 2, thin: 1.2 };
const UNSELECTED_OPACITY = 90; // of 255
const SCROLL_MARGIN_PIXELS = 40;

let view; // the one of content.views that is open
let cloud; // its points, unpacked
let camera;
let annotations = []; // all of the view's boxes
let filtered = []; // those that pass the filters
let selected; // one of those, or null
let labels = []; // the labels on the screen
let isCameraFitted = true; // until the user zooms or moves, the scan follows the window's size

const mainDeck = new deck.Deck({
  parent: stage,
  views: orbitView,
  controller: { doubleClickZoom: false, keyboard: false },
  onViewStateChange: ({ viewState }) => moveCamera(viewState),
  onLoad: () => (mainDeck.getCanvas().tabIndex = -1),
  onError: (error) => (byId("hint").textContent = `This page needs WebGL 2: ${error.message}`),
});

// Returns the boxes to draw: the selected one first, then the others that reach below the cut.
function drawnAnnotations() {
  const isBelowCut = ({ box }) => box[2] - box[5] / 2 < byId("ceiling").valueAsNumber;
  const others = filtered.filter((annotation) => isBelowCut(annotation) && annotation !== selected);
  return selected ? [selected, ...others] : others;
}

// Returns the width of a box's lines, in pixels.
function lineWidth(annotation) {
  if (annotation === selected || annotation.isAnswer) return LINE_WIDTH_PIXELS.bold;
  return annotation.isThin ? LINE_WIDTH_PIXELS.thin : LINE_WIDTH_PIXELS.normal;
}

// Makes deck.gl's layers for the current state: the points, and the boxes over them.
function makeLayers() {
  const orbit = byId("walls").checked ? camera.rotationOrbit : null;
  const opacity = (annotation) => (selected && annotation !== selected ? UNSELECTED_OPACITY : 255);
  return [
    pointLayer(cloud, `points-${view.cloud}`, orbit, byId("ceiling").valueAsNumber),
    new deck.PathLayer({
      id: "boxes",
      data: drawnAnnotations().reverse(), // the last is drawn on top
      getPath: (annotation) => annotation.outline,
      getColor: (annotation) => [...annotation.drawnColour, opacity(annotation)],
      getWidth: lineWidth,
      getDashArray: (annotation) => (annotation.isDashed ? [6, 5] : [0, 0]),
      widthUnits: "pixels",
      billboard: true,
      jointRounded: true,
      pickable: true,
      parameters: { depthCompare: "always" },
      extensions: [dashExtension],
    }),
  ];
}

// Draws the picture and its labels again.
function draw() {
  mainDeck.setProps({ viewState: camera, layers: makeLayers() });
  const wantsLabel = (annotation) => byId("labels").checked || annotation === selected;
  labels = placeLabels(drawnAnnotations().filter(wantsLabel), viewportOf(camera, stage));
  byId("tags").replaceChildren(...labels.map(labelElement));
}

// Takes a new camera, and draws. Turning alone leaves the scan fitted to the window.
function moveCamera(newCamera) {
  const isSameTarget = AXES.every((axis) => newCamera.target[axis] === camera.target[axis]);
  isCameraFitted &&= isSameTarget && newCamera.zoom === camera.zoom;
  camera = newCamera;
  draw();
}

// Goes back to the first camera, which shows the whole scan. It does not draw.
function resetCamera() {
  const direction = { rotationOrbit: -content.azimuth, rotationX: content.elevation };
  camera = fitCamera(direction, cloud.bounds, stage);
  isCameraFitted = true;
}

// Scrolls the side panel to one of the list's rows, if that is out of sight.
// Not with scrollIntoView, which would also scroll a page that holds this one.
function scrollToRow(row) {
  const panel = byId("list").parentNode;
  const rowRect = row.getBoundingClientRect();
  const panelRect = panel.getBoundingClientRect();
  if (rowRect.top < panelRect.top || rowRect.bottom > panelRect.bottom) {
    panel.scrollBy(0, rowRect.top - panelRect.top - SCROLL_MARGIN_PIXELS);
  }
}

// Selects a box and brings it into sight, in the picture and in the list. Null selects none.
function select(annotation) {
  selected = annotation;
  const tabStop = annotation ?? filtered[0];
  for (const other of annotations) {
    other.row.setAttribute("aria-selected", other === annotation);
    other.row.tabIndex = other === tabStop ? 0 : -1;
  }
  if (annotation) {
    scrollToRow(annotation.row);
    moveCamera(cameraShowing(camera, annotation, stage));
  } else {
    draw();
  }
}

// Styles a box and its row: in its class's colour, or beside the ground truth in its verdict's.
function restyle(annotation, isComparing) {
  annotation.isThin = annotation.faint || (isComparing && annotation.verdict === "found");
  annotation.isDashed = annotation.faint || (isComparing && annotation.group === "known");
  if (isComparing) annotation.drawnColour = VERDICT_COLOURS[annotation.verdict];
  else annotation.drawnColour = annotation.faint ? FAINT_COLOUR : annotation.colour;

  const { row, note, reason } = annotation;
  row.style.setProperty("--colour", `rgb(${annotation.drawnColour})`);
  row.querySelector(".tag").classList.toggle("hollow", annotation.isDashed);
  row.querySelector(".note").textContent = `${note} ${reason ?? ""}`.trim();
}

// Tells whether a box passes the class filter, whose first option is for all classes.
function passesClass(annotation) {
  return byId("class").selectedIndex === 0 || annotation.className === byId("class").value;
}

// Tells whether a box passes the score filter. The ground truth has no score, and always does.
function passesScore(annotation) {
  return (annotation.score ?? 1) >= byId("score").valueAsNumber;
}

// Tells whether a box is of the group that is shown: predictions, the ground truth, or both.
function passesGroup(annotation) {
  return [annotation.group, "both"].includes(byId("show").value);
}

// Matches the predictions that pass the score filter with the ground truth, and shows the counts.
function updateVerdicts() {
  const confident = annotations.filter(passesScore);
  const inGroup = (group) => confident.filter((annotation) => annotation.group === group);
  assignVerdicts(inGroup("predicted"), inGroup("known"));
  const counted = confident.filter(passesClass);
  for (const verdict of ["right", "wrong", "missed"]) {
    byId(verdict).value = counted.filter((annotation) => annotation.verdict === verdict).length;
  }
}

// Brings the list, the counts and the picture into line with the controls.
function applyFilters() {
  const hasVerdicts = !byId("show").parentNode.hidden && !view.isGrounding;
  if (hasVerdicts) updateVerdicts();
  const isComparing = hasVerdicts && byId("show").value === "both";
  byId("verdicts").hidden = !hasVerdicts;
  byId("verdicts").classList.toggle("legend", isComparing);

  const inShownGroup = annotations.filter(passesGroup);
  filtered = inShownGroup.filter(passesClass).filter(passesScore);
  for (const annotation of annotations) annotation.row.hidden = true;
  for (const annotation of filtered) {
    annotation.row.hidden = false;
    restyle(annotation, isComparing);
  }

  const cutHeight = byId("ceiling").value - cloud.bounds[0][2]; // above the floor
  byId("count").textContent = `${filtered.length} of ${inShownGroup.length} boxes`;
  byId("score").nextSibling.value = byId("score").valueAsNumber.toFixed(2);
  byId("ceiling").nextSibling.value = `${cutHeight.toFixed(1)} m`;
  select(filtered.includes(selected) ? selected : null);
}

// Completes a box as viewer.py packs it with a number, a label and a row for the list.
function makeAnnotation(packed, index, group) {
  const isTruth = group === "known" && view.predicted !== null;
  const isAnswer = view.isGrounding && group === "predicted" && index === 0;
  const number = `${isTruth ? "T" : ""}${index + 1}`;
  const score = packed.score?.toFixed(2) ?? "";
  const label = isAnswer ? `Answer: ${packed.name}, ${score}` : `${number} ${packed.name}`;
  const sortKey = isTruth ? index + 1e6 : index; // the ground truth comes after the predictions

  const row = byId("row").content.firstElementChild.cloneNode(true);
  row.querySelector(".tag").textContent = label;
  row.querySelector(".score").textContent = score;
  row.querySelector(".text").textContent = packed.caption ?? "";
  row.classList.toggle("answer", isAnswer);

  const annotation = { ...packed, group, number, label, isAnswer, row, sortKey };
  row.onclick = row.onfocus = () => select(annotation);
  return annotation;
}

// Unpacks the open view's points, and sets the cut and the camera to suit them.
function loadCloud() {
  cloud = unpackCloud(content.clouds[view.cloud]);
  const slider = byId("ceiling");
  const top = cloud.origin[2] + 65536 * cloud.step[2]; // one step above the highest point
  slider.min = cloud.origin[2];
  slider.max = top;
  slider.value = cloud.ceiling ?? top;
  resetCamera();
}

// Opens one of content.views. The camera stays if its scan is the same.
function openView(viewIndex) {
  const isNewCloud = content.views[viewIndex].cloud !== view?.cloud;
  view = content.views[viewIndex];
  byId("title").textContent = view.title;
  byId("note").textContent = view.note;
  byId("warning").textContent = view.warning;

  annotations = GROUPS.flatMap((group) =>
    (view[group] ?? []).map((packed, index) => makeAnnotation(packed, index, group)),
  );
  byId("list").replaceChildren(...annotations.map((annotation) => annotation.row));
  const classNames = [...new Set(annotations.map((annotation) => annotation.className))].sort();
  byId("class").replaceChildren(...["All", ...classNames].map((name) => new Option(name, name)));

  byId("score").value = Math.floor(100 * view.minScore) / 100;
  byId("score").parentNode.hidden = !view.predicted;
  const hasBothGroups = Boolean(view.predicted && view.known.length);
  byId("show").parentNode.hidden = !hasBothGroups;
  if (!hasBothGroups) byId("show").value = view.predicted ? "predicted" : "known";
  if (isNewCloud) loadCloud();
  applyFilters();
}
