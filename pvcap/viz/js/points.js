// A scan's points: unpacking them, and cutting away the walls that hide the room.
const RADIANS = Math.PI / 180;
const heightFilter = new deck.DataFilterExtension({ filterSize: 1 });

function unpackCloud(packed) {
  const bytes = (name) => Uint8Array.from(atob(packed[name]), (c) => c.charCodeAt(0));
  const steps = new Uint16Array(bytes("xyz").buffer);
  const xyz = Float32Array.from(steps, (n, i) => packed.low[i % 3] + n * packed.step[i % 3]);
  const attributes = {
    getPosition: { value: xyz, size: 3 },
    getFillColor: { value: bytes("rgb"), size: 3 },
    getRadius: { value: Float32Array.from(bytes("radius"), (mm) => mm / 1000), size: 1 },
  };
  return { ...packed, xyz, attributes, facing: bytes("facing"), side: undefined };
}

// Each point is filtered by its height. A wall that is seen from behind gets one above every cut.
// `orbit` is the camera's angle in degrees, or null to keep all walls.
function pointLayer(cloud, id, orbit, cut) {
  const side = orbit === null ? null : 5 * Math.round(orbit / 5);
  if (side !== cloud.side) {
    const hidden = Array.from({ length: 256 }, (_, code) => {
      const degrees = ((code - 0.5) / 254) * 360;
      return code > 0 && side !== null && Math.sin((degrees + side) * RADIANS) > 0.1;
    });
    const value = Float32Array.from(cloud.facing, (code, i) =>
      hidden[code] ? 1e9 : cloud.xyz[3 * i + 2],
    );
    const attributes = { ...cloud.attributes, getFilterValue: { value, size: 1 } };
    Object.assign(cloud, { side, data: { length: value.length, attributes } });
  }
  return new deck.ScatterplotLayer({
    id,
    data: cloud.data,
    billboard: true,
    antialiasing: false,
    radiusUnits: "common",
    radiusMinPixels: 0.7,
    pickable: true,
    extensions: [heightFilter],
    filterRange: [-1e8, cut],
  });
}

function smallestMarkAround(cloud, point, marks) {
  const holds = ({ box }) =>
    [0, 1, 2].every((k) => Math.abs(cloud.xyz[3 * point + k] - box[k]) <= box[3 + k] / 2 + 0.03);
  const volume = ({ box }) => box[3] * box[4] * box[5];
  return marks.filter(holds).sort((a, b) => volume(a) - volume(b))[0] ?? null;
}
