// A scan's points: unpacking them, and cutting away the walls that hide the room.
const RADIANS_PER_DEGREE = Math.PI / 180;
const AXES = [0, 1, 2];
const WALL_DIRECTION_STEPS = 254; // as in viewer.py
const ORBIT_STEP_DEGREES = 5; // the hidden walls are worked out again only at these steps
const BACK_FACE_COSINE = 0.1; // a wall whose normal is further along the line of sight is hidden
const HIDDEN_HEIGHT = 1e9; // above every cut
const PICK_MARGIN_METRES = 0.03;
const heightFilter = new deck.DataFilterExtension({ filterSize: 1 });

// Decodes base64 text into a Uint8Array.
function decodeBytes(base64) {
  return Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
}

// Turns a cloud as viewer.py packs it into one with positions in metres and deck.gl's attributes.
function unpackCloud(packed) {
  const quantised = new Uint16Array(decodeBytes(packed.xyz).buffer);
  const xyz = Float32Array.from(
    quantised,
    (steps, i) => packed.origin[i % 3] + steps * packed.step[i % 3],
  );
  const radii = Float32Array.from(decodeBytes(packed.radius), (millimetres) => millimetres / 1000);
  const attributes = {
    getPosition: { value: xyz, size: 3 },
    getFillColor: { value: decodeBytes(packed.rgb), size: 3 },
    getRadius: { value: radii, size: 1 },
  };
  const wallDirection = decodeBytes(packed.wallDirection);
  // `layerData` is made by pointLayer, for the camera angle `layerOrbit`.
  return { ...packed, xyz, attributes, wallDirection, layerData: undefined, layerOrbit: undefined };
}

// Returns the height that each point is filtered by. A wall that is seen from behind gets one above
// every cut. `orbit` is the camera's angle in degrees, or null to keep all walls.
function filterHeights(cloud, orbit) {
  const isHidden = Array.from({ length: 256 }, (_, code) => {
    if (code === 0 || orbit === null) return false; // 0 is for a point on no wall
    const degrees = ((code - 0.5) / WALL_DIRECTION_STEPS) * 360;
    return Math.sin((degrees + orbit) * RADIANS_PER_DEGREE) > BACK_FACE_COSINE;
  });
  return Float32Array.from(cloud.wallDirection, (code, i) =>
    isHidden[code] ? HIDDEN_HEIGHT : cloud.xyz[3 * i + 2],
  );
}

// Makes the deck.gl layer of a cloud's points up to the height `maxZ`. `orbit` is as above.
function pointLayer(cloud, id, orbit, maxZ) {
  const roundedOrbit =
    orbit === null ? null : ORBIT_STEP_DEGREES * Math.round(orbit / ORBIT_STEP_DEGREES);
  if (roundedOrbit !== cloud.layerOrbit) {
    const heights = filterHeights(cloud, roundedOrbit);
    const attributes = { ...cloud.attributes, getFilterValue: { value: heights, size: 1 } };
    cloud.layerData = { length: heights.length, attributes };
    cloud.layerOrbit = roundedOrbit;
  }
  return new deck.ScatterplotLayer({
    id,
    data: cloud.layerData,
    billboard: true,
    antialiasing: false,
    radiusUnits: "common",
    radiusMinPixels: 0.7,
    pickable: true,
    extensions: [heightFilter],
    filterRange: [-1e8, maxZ],
  });
}

// Returns the volume of a box [x, y, z, dx, dy, dz].
function boxVolume(box) {
  return box[3] * box[4] * box[5];
}

// Returns the annotation with the smallest box that holds one of the cloud's points, or null.
function annotationAtPoint(cloud, pointIndex, annotations) {
  const holdsPoint = ({ box }) =>
    AXES.every((axis) => {
      const distance = Math.abs(cloud.xyz[3 * pointIndex + axis] - box[axis]);
      return distance <= box[3 + axis] / 2 + PICK_MARGIN_METRES;
    });
  const candidates = annotations.filter(holdsPoint);
  candidates.sort((a, b) => boxVolume(a.box) - boxVolume(b.box));
  return candidates[0] ?? null;
}
