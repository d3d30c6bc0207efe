// Cameras, as deck.gl's view states. Each function returns a new one.
// With depths that are symmetric about 0, deck.gl divides 0 by 0 when it zooms or pans.
const orbitView = new deck.OrbitView({ orbitAxis: "Z", orthographic: true, near: -1e4, far: 2e4 });
const ZOOM_RANGE = { minZoom: -4, maxZoom: 11 };

function viewportOf(camera, stage) {
  const size = { width: stage.clientWidth || 1, height: stage.clientHeight || 1 };
  return orbitView.makeViewport({ ...size, viewState: camera });
}

// From the same direction, all that lies between two corners.
function fitted(camera, [low, high], stage) {
  const [turn, tilt] = [camera.rotationOrbit * RADIANS, camera.rotationX * RADIANS];
  const [cos, sin] = [Math.abs(Math.cos(turn)), Math.abs(Math.sin(turn))];
  const [x, y, z] = high.map((end, k) => Math.max(end - low[k], 0.1));
  const across = x * cos + y * sin;
  const up = (x * sin + y * cos) * Math.abs(Math.sin(tilt)) + z * Math.cos(tilt);
  const scale = Math.min(stage.clientWidth / across, stage.clientHeight / up) || 100;
  const target = low.map((end, k) => (end + high[k]) / 2);
  return { ...camera, ...ZOOM_RANGE, target, zoom: Math.log2(0.92 * scale) };
}

// Moved, and zoomed out if need be, so that all of a mark is in sight.
function showing(camera, mark, stage) {
  const viewport = viewportOf(camera, stage);
  const inSight = ([x, y]) => x >= 0 && y >= 0 && x <= viewport.width && y <= viewport.height;
  if (mark.outline.every((corner) => inSight(viewport.project(corner)))) return camera;
  const ends = [-1, 1].map((side) => [0, 1, 2].map((k) => mark.box[k] + side * mark.box[3 + k]));
  const near = fitted(camera, ends, stage);
  return { ...near, zoom: Math.min(near.zoom, camera.zoom) };
}

// After a key on the picture. Null for a key that is not ours.
function afterKey(camera, { key, shiftKey }, stage) {
  const zoom = { "+": 0.5, "=": 0.5, "-": -0.5 }[key];
  const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
  if (zoom)
    return { ...camera, zoom: clamp(camera.zoom + zoom, ZOOM_RANGE.minZoom, ZOOM_RANGE.maxZoom) };
  const arrow = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[key];
  if (!arrow) return null;
  if (!shiftKey) {
    const rotationX = clamp(camera.rotationX + 10 * arrow[1], -90, 90);
    return { ...camera, rotationOrbit: camera.rotationOrbit + 15 * arrow[0], rotationX };
  }
  const viewport = viewportOf(camera, stage);
  const [x, y, depth] = viewport.project(camera.target);
  return { ...camera, target: viewport.unproject([x - 50 * arrow[0], y - 50 * arrow[1], depth]) };
}
