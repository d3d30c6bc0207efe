// Cameras, as deck.gl's view states. No function changes the camera that it is given.
// `stage` is the element that the picture fills.

// With depths that are symmetric about 0, deck.gl divides 0 by 0 when it zooms or pans.
const orbitView = new deck.OrbitView({ orbitAxis: "Z", orthographic: true, near: -1e4, far: 2e4 });
const ZOOM_RANGE = { minZoom: -4, maxZoom: 11 }; // zoom is log2 of pixels per metre
const FILLED_FRACTION = 0.92; // of the stage's width or height
const MIN_EXTENT_METRES = 0.1;
const ZOOM_OF_KEY = { "+": 0.5, "=": 0.5, "-": -0.5 };
const DIRECTION_OF_KEY = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const KEY_STEP = { orbitDegrees: 15, tiltDegrees: 10, panPixels: 50 };

// Returns the nearest number to `value` from `low` to `high`.
function clamp(value, low, high) {
  return Math.min(Math.max(value, low), high);
}

// Returns deck.gl's viewport, which projects from metres to the stage's pixels.
function viewportOf(camera, stage) {
  const size = { width: stage.clientWidth || 1, height: stage.clientHeight || 1 };
  return orbitView.makeViewport({ ...size, viewState: camera });
}

// Returns a camera that looks from the same direction, and shows all between two corners.
function fitCamera(camera, [low, high], stage) {
  const orbit = camera.rotationOrbit * RADIANS_PER_DEGREE;
  const tilt = camera.rotationX * RADIANS_PER_DEGREE;
  const cos = Math.abs(Math.cos(orbit));
  const sin = Math.abs(Math.sin(orbit));
  const [dx, dy, dz] = AXES.map((axis) => Math.max(high[axis] - low[axis], MIN_EXTENT_METRES));
  const width = dx * cos + dy * sin;
  const height = (dx * sin + dy * cos) * Math.abs(Math.sin(tilt)) + dz * Math.cos(tilt);
  // A stage that is not laid out yet has no size.
  const pixelsPerMetre = Math.min(stage.clientWidth / width, stage.clientHeight / height) || 100;
  const target = AXES.map((axis) => (low[axis] + high[axis]) / 2);
  return { ...camera, ...ZOOM_RANGE, target, zoom: Math.log2(FILLED_FRACTION * pixelsPerMetre) };
}

// Returns a camera that is moved, and zoomed out if need be, so that all of a box is in sight.
function cameraShowing(camera, { box, outline }, stage) {
  const viewport = viewportOf(camera, stage);
  const isInSight = ([x, y]) => x >= 0 && y >= 0 && x <= viewport.width && y <= viewport.height;
  if (outline.every((corner) => isInSight(viewport.project(corner)))) return camera;
  // Twice the box's size, to show what is round it.
  const low = AXES.map((axis) => box[axis] - box[3 + axis]);
  const high = AXES.map((axis) => box[axis] + box[3 + axis]);
  const closeUp = fitCamera(camera, [low, high], stage);
  return { ...closeUp, zoom: Math.min(closeUp.zoom, camera.zoom) };
}

// Returns the camera after a key is pressed on the picture, or null if that key does not move it.
function cameraAfterKey(camera, { key, shiftKey }, stage) {
  if (ZOOM_OF_KEY[key]) {
    const zoom = clamp(camera.zoom + ZOOM_OF_KEY[key], ZOOM_RANGE.minZoom, ZOOM_RANGE.maxZoom);
    return { ...camera, zoom };
  }
  if (!DIRECTION_OF_KEY[key]) return null;
  const [right, down] = DIRECTION_OF_KEY[key];
  if (!shiftKey) {
    const rotationOrbit = camera.rotationOrbit + KEY_STEP.orbitDegrees * right;
    const rotationX = clamp(camera.rotationX + KEY_STEP.tiltDegrees * down, -90, 90);
    return { ...camera, rotationOrbit, rotationX };
  }
  const viewport = viewportOf(camera, stage);
  const [x, y, depth] = viewport.project(camera.target);
  const panned = [x - KEY_STEP.panPixels * right, y - KEY_STEP.panPixels * down, depth];
  return { ...camera, target: viewport.unproject(panned) };
}
