// The keyboard, the mouse and the header's controls; and last, opening the first view.
const MAX_CLICK_DRAG_PIXELS = 4; // a pointer that moves further is dragging
const PICK_RADIUS_PIXELS = 3;

let lastPointerDown;

// Sends an element's plain key presses to `handle`, which tells whether it acted.
// Only the keys that act are cancelled, so the browser keeps all its shortcuts.
function onKeys(element, handle) {
  element.addEventListener("keydown", (event) => {
    const isShortcut = event.ctrlKey || event.metaKey || event.altKey;
    if (!isShortcut && handle(event)) event.preventDefault();
  });
}

// Shows the whole scan again, from the first direction.
function resetView() {
  resetCamera();
  draw();
}

// Moves the camera for a key on the picture, and tells whether it did.
function handleStageKey(event) {
  if (event.key === "0") {
    resetView();
    return true;
  }
  const newCamera = cameraAfterKey(camera, event, stage);
  if (newCamera) moveCamera(newCamera);
  return newCamera !== null;
}

// Moves the selection for a key in the list, and tells whether it did.
function handleListKey({ key }) {
  const index = filtered.indexOf(selected);
  const indexOfKey = { ArrowDown: index + 1, ArrowUp: index - 1, Home: 0, End: filtered.length - 1 };
  const annotation = filtered[indexOfKey[key]];
  if (!annotation) return false;
  focusRow(annotation);
  return true;
}

// Selects a box, and gives its row the keyboard's focus.
function focusRow(annotation) {
  annotation.row.focus({ preventScroll: true });
  if (annotation !== selected) select(annotation);
}

// Goes from the search box to the first box found, and tells whether the key does that.
function handleSearchKey({ key, isComposing }) {
  const goesToList = ["Enter", "ArrowDown"].includes(key) && !isComposing && filtered.length > 0;
  if (goesToList) focusRow(filtered[0]);
  return goesToList;
}

// Acts on the keys that work anywhere on the page, and tells whether it did.
// Escape clears the search from inside its box, and elsewhere first the selection.
function handlePageKey({ key, target }) {
  const search = byId("search");
  if (key === "/" && target !== search) {
    search.focus({ preventScroll: true });
    search.select();
    return true;
  }
  if (key !== "Escape") return false;
  if (search.value && (target === search || !selected)) clearSearch();
  else if (selected) select(null);
  else return false;
  return true;
}

// Returns the box whose label, edge or point is at a pixel, or null.
function annotationAtPixel(x, y) {
  const label = labelAt(labels, x, y);
  if (label) return label.annotation;
  const picked = mainDeck.pickObject({ x, y, radius: PICK_RADIUS_PIXELS });
  if (!picked) return null;
  if (picked.object) return picked.object;
  return annotations[owners[picked.index] - 1] ?? annotationAtPoint(cloud, picked.index, filtered);
}

// Selects what was clicked on, unless the click ends a drag.
// This is not deck.gl's click, which takes a slow machine's for a long press.
function handleStageClick({ offsetX: x, offsetY: y }) {
  stage.focus({ preventScroll: true });
  if (!lastPointerDown) return;
  const dragPixels = Math.hypot(x - lastPointerDown.offsetX, y - lastPointerDown.offsetY);
  if (dragPixels <= MAX_CLICK_DRAG_PIXELS) follow(annotationAtPixel(x, y));
}

// Draws for the stage's new size.
function handleResize() {
  if (isCameraFitted) camera = fitCamera(camera, cloud.bounds, stage);
  draw();
}

onKeys(stage, handleStageKey);
onKeys(byId("list"), handleListKey);
onKeys(byId("search"), handleSearchKey);
onKeys(document, handlePageKey);
stage.addEventListener("pointerdown", (event) => (lastPointerDown = event), { capture: true });
stage.addEventListener("click", handleStageClick);
stage.addEventListener("contextmenu", (event) => event.preventDefault());

byId("view").append(...content.views.map(({ title }) => new Option(title)));
byId("view").hidden = content.views.length === 1;
byId("view").onchange = () => openView(byId("view").selectedIndex);
for (const id of ["show", "class", "score", "search"]) byId(id).oninput = applyFilters;
for (const id of ["walls", "labels"]) byId(id).oninput = draw;
byId("ceiling").oninput = () => {
  updateCutHeight();
  draw();
};
byId("colours").oninput = () => {
  chosenColours = byId("colours").value;
  applyFilters();
};
byId("mentions").ontoggle = () => select(selected);
byId("reset").onclick = resetView;
byId("save").onclick = () =>
  savePng({ stage, camera, layers: makeLayers(), labels, title: view.title });
for (const [verdict, colour] of Object.entries(VERDICT_COLOURS)) {
  byId("verdicts").style.setProperty(`--${verdict}`, `rgb(${colour})`);
}

openView(0);
new ResizeObserver(handleResize).observe(stage);
