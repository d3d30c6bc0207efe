// A scan's points: unpacking them, and cutting away the walls that hide the room.
const RADIANS_PER_DEGREE = Math.PI / 180;
const AXES = [0, 1, 2];
const WALL_DIRECTION_STEPS = 254; // as in packing.py
const ORBIT_STEP_DEGREES = 5; // the hidden walls are worked out again only at these steps
const BACK_FACE_COSINE = 0.1; // a wall whose normal is further along the line of sight is hidden
const HIDDEN_HEIGHT = 1e9; // above every cut
const PICK_MARGIN_METRES = 0.03;
const heightFilter = new deck.DataFilterExtension({ filterSize: 1 });

// Decodes base64 text into a Uint8Array. Loops are several times as fast as `from`, here and below.
function decodeBytes(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return bytes;
}

// Calls `visit` with the value, the first point and the end of each of `runs`, as [value, count].
function forEachRun(runs, visit) {
  let start = 0;
  for (const [value, count] of runs) visit(value, start, (start += count));
}

// Turns a cloud as packing.py packs it into one with positions in metres and deck.gl's attributes.
function unpackCloud(packed) {
  const { origin, step } = packed;
  const quantised = new Uint16Array(decodeBytes(packed.xyz).buffer);
  const xyz = new Float32Array(quantised.length);
  for (let i = 0; i < xyz.length; i++) xyz[i] = origin[i % 3] + quantised[i] * step[i % 3];
  const radii = new Float32Array(xyz.length / 3);
  forEachRun(packed.radius, (millimetres, start, end) => radii.fill(millimetres / 1000, start, end));
  return {
    ...packed,
    length: radii.length,
    xyz,
    rgb: packed.rgb === null ? null : decodeBytes(packed.rgb),
    brightness: decodeBytes(packed.brightness),
    wallDirection: decodeBytes(packed.wallDirection),
    layerData: {
      length: radii.length,
      attributes: { getPosition: { value: xyz, size: 3 }, getRadius: { value: radii, size: 1 } },
    },
    layerOrbit: undefined, // the camera angle that the walls in `layerData` are hidden for
  };
}

// Replaces one of the attributes that a cloud is drawn with, by `size` numbers for each point.
function setAttribute(cloud, name, value, size) {
  const attributes = { ...cloud.layerData.attributes, [name]: { value, size } };
  cloud.layerData = { length: cloud.length, attributes }; // deck.gl notices only a new object
}

// Returns the height that each point is filtered by. A wall that is seen from behind gets one above
// every cut. `orbit` is the camera's angle in degrees, or null to keep all walls.
function filterHeights(cloud, orbit) {
  const isHidden = Array.from({ length: 256 }, (_, code) => {
    if (code === 0 || orbit === null) return false; // 0 is for a point on no wall
    const degrees = ((code - 0.5) / WALL_DIRECTION_STEPS) * 360;
    return Math.sin((degrees + orbit) * RADIANS_PER_DEGREE) > BACK_FACE_COSINE;
  });
  const heights = new Float32Array(cloud.length);
  for (let i = 0; i < heights.length; i++) {
    heights[i] = isHidden[cloud.wallDirection[i]] ? HIDDEN_HEIGHT : cloud.xyz[3 * i + 2];
  }
  return heights;
}

// Makes the deck.gl layer of a cloud's points up to the height `maxZ`. `orbit` is as above.
function pointLayer(cloud, id, orbit, maxZ) {
  const roundedOrbit =
    orbit === null ? null : ORBIT_STEP_DEGREES * Math.round(orbit / ORBIT_STEP_DEGREES);
  if (roundedOrbit !== cloud.layerOrbit) {
    setAttribute(cloud, "getFilterValue", filterHeights(cloud, roundedOrbit), 1);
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
