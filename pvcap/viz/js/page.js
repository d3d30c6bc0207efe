// The page's state, and drawing it. Users' words reach the page only as textContent.
const byId = (id) => document.getElementById(id);
const content = JSON.parse(byId("content").textContent);
const stage = byId("stage");
const dashExtension = new deck.PathStyleExtension({ dash: true });
const GROUPS = ["predicted", "known"]; // a view's two lists of boxes; "known" is the ground truth
const FAINT_COLOUR = [110, 115, 122];
const LINE_WIDTH_PIXELS = { bold: 4.5, normal: 2, thin: 1.2 };
const UNRELATED_OPACITY = 45; // of 255
const SCROLL_MARGIN_PIXELS = 12;

let view; // the one of content.views that is open
let cloud; // its points, unpacked
let camera;
let annotations = []; // all of the view's boxes
let filtered = []; // those that pass the filters
let selected; // one of those, or null
let labels = []; // the labels on the screen
let owners; // for each point, the `slot` of the box that it belongs to, or 0
let chosenColours; // "scan" or "object", once the user has chosen
let isCameraFitted = true; // until the user zooms or moves, the scan follows the window's size

const mainDeck = new deck.Deck({
  parent: stage,
  views: orbitView,
  controller: { doubleClickZoom: false, keyboard: false },
  onViewStateChange: ({ viewState }) => moveCamera(viewState),
  onLoad: () => (mainDeck.getCanvas().tabIndex = -1),
  onError: (error) => (byId("hint").textContent = `This page needs WebGL 2: ${error.message}`),
});

// Tells whether points take their objects' colours, and not the scan's.
function isColouredByObject() {
  return byId("colours").value === "object";
}

// Returns the selected box and then those related to it, whatever the filters; or none.
function emphasised() {
  return selected ? [selected, ...relatedTo(selected)] : [];
}

// Returns the boxes to draw: the emphasised ones first, then the others that reach below the cut.
function drawnAnnotations() {
  const isBelowCut = ({ box }) => box[2] - box[5] / 2 < byId("ceiling").valueAsNumber;
  return [...new Set([...emphasised(), ...filtered.filter(isBelowCut)])];
}

// Colours the points for the filters and the selection. It does not draw.
function recolourPoints() {
  const instances = { predicted: view.instance, known: cloud.instance };
  owners = findOwners(cloud, instances, [...new Set([...filtered, ...emphasised()])], selected);
  const scheme = {
    isByObject: isColouredByObject(),
    hasColour: cloud.rgb !== null,
    selected,
    related: relatedTo(selected),
  };
  const paints = [null, ...annotations].map((annotation) => paintFor(annotation, scheme));
  setAttribute(cloud, "getFillColor", paintPoints(cloud, owners, paints), 3);
}

// Returns the width of a box's lines, in pixels.
function lineWidth(annotation) {
  if (annotation === selected || annotation.isAnswer) return LINE_WIDTH_PIXELS.bold;
  return annotation.isThin ? LINE_WIDTH_PIXELS.thin : LINE_WIDTH_PIXELS.normal;
}

// Makes deck.gl's layers for the current state: the points, then the boxes, then the relations.
function makeLayers() {
  const orbit = byId("walls").checked ? camera.rotationOrbit : null;
  const clear = emphasised();
  const opacity = (annotation) => (!selected || clear.includes(annotation) ? 255 : UNRELATED_OPACITY);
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
    ...relationLayers(selected),
  ];
}

// Draws the picture and its labels again.
function draw() {
  mainDeck.setProps({ viewState: camera, layers: makeLayers() });
  // Beside relations, other labels would hide the lines.
  let labelled = selected?.relations.length ? emphasised() : drawnAnnotations();
  if (!byId("labels").checked) labelled = selected ? [selected] : [];
  labels = placeLabels(labelled, viewportOf(camera, stage));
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

// Scrolls the side panel to one of the list's rows, if that is out of sight or under the search box.
// Not with scrollIntoView, which would also scroll a page that holds this one.
function scrollToRow(row) {
  const panel = byId("panel");
  const rowRect = row.getBoundingClientRect();
  const { top, bottom } = panel.getBoundingClientRect();
  const clearTop = top + byId("finder").offsetHeight;
  if (rowRect.top < clearTop || rowRect.height > bottom - clearTop) {
    panel.scrollBy(0, rowRect.top - clearTop);
  } else if (rowRect.bottom > bottom) {
    const spare = rowRect.top - clearTop;
    panel.scrollBy(0, Math.min(rowRect.bottom - bottom + SCROLL_MARGIN_PIXELS, spare));
  }
}

// Selects a box even if the filters hide it, as a related one may be.
function follow(annotation) {
  if (annotation && !filtered.includes(annotation)) reveal([annotation]);
  select(annotation);
}

// Follows a relation from its button. That is then replaced, so the keyboard's focus moves on.
function followButton(annotation) {
  follow(annotation);
  byId("relations").focus({ preventScroll: true });
}

// Lists the selected box's relations, if its group's are known.
function listRelations() {
  const hasGraph = Boolean(selected && triplesOf(selected.group));
  byId("relations").hidden = !hasGraph;
  if (!hasGraph) return;
  byId("subject").textContent = `Relations of ${selected.label}`;
  const entries = selected.relations.map((each) => relationElement(each, selected, followButton));
  byId("links").replaceChildren(...(entries.length ? entries : ["None were found."]));
  byId("relations").scrollTop = 0;
}

// Selects a box and brings it into sight, in the picture and in the list. Null selects none.
function select(annotation) {
  selected = annotation;
  const tabStop = annotation ?? filtered[0];
  for (const other of annotations) {
    other.row.setAttribute("aria-selected", other === annotation);
    other.row.tabIndex = other === tabStop ? 0 : -1;
  }
  listRelations();
  recolourPoints();
  if (annotation) {
    scrollToRow(annotation.row);
    moveCamera(cameraShowing(camera, annotation, stage));
  } else {
    draw();
  }
}

// Returns the relations within one of the view's groups of boxes, or null if they are not known.
function triplesOf(group) {
  return group === "predicted" ? view.relations : cloud.relations;
}

// Completes a box as packing.py packs it with a number, a label and a row for the list.
function makeAnnotation(packed, group) {
  const prefix = group === "known" && view.predicted !== null ? "T" : "";
  const number = packed.id === null ? "" : `${prefix}${packed.id}`;
  const label = `${prefix}${packed.label}`;
  const isAnswer = packed.role === "Answer";

  const row = byId("row").content.firstElementChild.cloneNode(true);
  row.querySelector(".tag").textContent = label;
  if (!packed.role) row.querySelector(".score").textContent = packed.score?.toFixed(2) ?? "";
  row.classList.toggle("answer", isAnswer);

  const annotation = { ...packed, group, number, label, isAnswer, row, relations: [] };
  row.onclick = () => select(annotation);
  // A pointer selects only once it is released, since the list may then move under it.
  row.onfocus = () => row.matches(":focus-visible") && select(annotation);
  return annotation;
}

// Unpacks the open view's points, and sets the cut and the colours to suit them.
function loadCloud() {
  cloud = unpackCloud(content.clouds[view.cloud]);
  const slider = byId("ceiling");
  const top = cloud.origin[2] + 65536 * cloud.step[2]; // one step above the highest point
  slider.min = cloud.origin[2];
  slider.max = top;
  slider.value = cloud.ceiling ?? top;
  updateCutHeight();
  byId("colours").options[0].text = cloud.rgb ? "Scan" : "None";
  byId("colours").value = chosenColours ?? (cloud.rgb ? "scan" : "object");
}

// Opens one of content.views. The camera stays if its scan is the same.
function openView(viewIndex) {
  const isNewCloud = content.views[viewIndex].cloud !== view?.cloud;
  view = content.views[viewIndex];
  byId("title").textContent = view.title;
  byId("note").textContent = view.note;
  byId("warning").textContent = view.warning;

  if (isNewCloud) loadCloud();

  annotations = GROUPS.flatMap((group) => {
    const members = (view[group] ?? []).map((packed) => makeAnnotation(packed, group));
    linkRelations(members, triplesOf(group) ?? []);
    return members;
  });
  annotations.forEach((annotation, index) => (annotation.slot = index + 1)); // 0 is for no box
  byId("list").replaceChildren(...annotations.map((annotation) => annotation.row));
  const classNames = [...new Set(annotations.map((annotation) => annotation.className))].sort();
  byId("class").replaceChildren(...["All", ...classNames].map((name) => new Option(name, name)));

  byId("search").value = "";
  admitScore(view.minScore);
  byId("score").parentNode.hidden = !view.predicted?.some(({ score }) => score !== null);
  const hasBothGroups = Boolean(view.predicted && view.known.length);
  byId("show").parentNode.hidden = !hasBothGroups;
  if (!hasBothGroups) byId("show").value = view.predicted ? "predicted" : "known";
  if (isNewCloud) resetCamera(); // last, since the controls above decide the size of the stage
  applyFilters();
}
