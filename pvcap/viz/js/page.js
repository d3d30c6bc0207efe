// The page's state, and drawing it. Users' words reach the page only as textContent.
const byId = (id) => document.getElementById(id);
const content = JSON.parse(byId("content").textContent);
const stage = byId("stage");
const dashExtension = new deck.PathStyleExtension({ dash: true });
const GROUPS = ["predicted", "known"]; // a view's two lists of boxes; "known" is the ground truth
const FAINT_COLOUR = [110, 115, 122];
const LINE_WIDTH_PIXELS = { bold: 4.5, normal: 2, thin: 1.2 };
const UNRELATED_OPACITY = 45; // of 255
const HALO_PIXELS = 2.5; // added to a line's width, for its white edge
const NARROW_STAGE_PIXELS = 480;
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
  const outlines = {
    getPath: (annotation) => annotation.outline,
    widthUnits: "pixels",
    billboard: true,
    jointRounded: true,
    parameters: { depthCompare: "always" },
  };
  return [
    pointLayer(cloud, `points-${view.cloud}`, orbit, byId("ceiling").valueAsNumber),
    // A sentence's few boxes must be seen at once, against any colour.
    new deck.PathLayer({
      ...outlines,
      id: "box-halos",
      data: drawnAnnotations().filter((annotation) => annotation.role),
      getColor: (annotation) => [...WHITE, opacity(annotation)],
      getWidth: (annotation) => lineWidth(annotation) + HALO_PIXELS,
    }),
    new deck.PathLayer({
      ...outlines,
      id: "boxes",
      data: drawnAnnotations().reverse(), // the last is drawn on top
      getColor: (annotation) => [...annotation.drawnColour, opacity(annotation)],
      getWidth: lineWidth,
      getDashArray: (annotation) => (annotation.isDashed ? [6, 5] : [0, 0]),
      pickable: true,
      extensions: [dashExtension],
    }),
    ...relationLayers(selected),
  ];
}

// Draws the picture and its labels again.
function draw() {
  mainDeck.setProps({ viewState: camera, layers: makeLayers() });
  // Other objects' labels would hide the lines of relations, and on a phone so would names.
  const hasLines = shownRelations(selected).length > 0;
  let labelled = hasLines ? emphasised() : drawnAnnotations();
  if (!byId("labels").checked) labelled = selected ? [selected] : [];
  const isBrief = hasLines && stage.clientWidth < NARROW_STAGE_PIXELS;
  labels = placeLabels(labelled, viewportOf(camera, stage), isBrief);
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

// Selects a box and brings it into sight, in the picture and in the list. Null selects none.
function select(annotation) {
  selected = annotation;
  const tabStop = annotation ?? filtered[0];
  for (const other of annotations) {
    other.row.setAttribute("aria-selected", other === annotation);
    other.row.tabIndex = other === tabStop ? 0 : -1;
  }
  byId("relations").hidden = !(annotation && triplesOf(annotation.group));
  if (annotation) listRelations(annotation, followButton);
  recolourPoints();
  if (annotation) {
    scrollToRow(annotation.row);
    moveCamera(cameraShowing(camera, annotation, stage));
  } else {
    draw();
  }
}
