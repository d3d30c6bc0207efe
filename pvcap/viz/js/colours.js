// Which object each point belongs to, and the points' colours.
const PLAIN_COLOUR = [205, 205, 205]; // of a point on no object, or of a scan without colour
const HIGHLIGHT_COLOUR = [255, 176, 0];
const WHITE = [255, 255, 255];
// Each is a fraction, from 0 for the colour itself to 1 for the one that it is mixed with.
const MIX = { objectToWhite: 0.22, selectedToHighlight: 0.7, unrelatedToWhite: 0.55 };
const BRIGHTNESS_STEPS = 200; // as in packing.py
const GRID_CELLS = 64; // along x and along y, for finding the boxes near a point
const BOX_MARGIN_METRES = 0.01;
const FLOOR_FRACTION = 0.05; // of a box's height, at its bottom: that is what the object stands on

// Returns the colour that is a `fraction` of the way from one to another.
function mixColours(from, to, fraction) {
  return from.map((channel, i) => channel + fraction * (to[i] - channel));
}

// Lays a grid over the cloud, and returns the functions from x to its `column` and y to its `row`.
function gridOver({ bounds: [low, high] }) {
  const index = (value, axis) => {
    const fraction = (value - low[axis]) / (high[axis] - low[axis] || 1);
    return clamp(Math.floor(GRID_CELLS * fraction), 0, GRID_CELLS - 1);
  };
  return { column: (x) => index(x, 0), row: (y) => index(y, 1) };
}

// Gives each point to the smallest of the `annotations` whose box holds it, by writing in `owners`.
function claimPointsInBoxes(owners, cloud, annotations) {
  const grid = gridOver(cloud);
  const cells = Array.from({ length: GRID_CELLS ** 2 }, () => []);
  const smallestFirst = [...annotations].sort((a, b) => boxVolume(a.box) - boxVolume(b.box));
  for (const { box, slot } of smallestFirst) {
    const low = AXES.map((axis) => box[axis] - box[3 + axis] / 2 - BOX_MARGIN_METRES);
    const high = AXES.map((axis) => box[axis] + box[3 + axis] / 2 + BOX_MARGIN_METRES);
    low[2] += FLOOR_FRACTION * box[5];
    for (let row = grid.row(low[1]); row <= grid.row(high[1]); row++) {
      for (let column = grid.column(low[0]); column <= grid.column(high[0]); column++) {
        cells[row * GRID_CELLS + column].push({ low, high, slot });
      }
    }
  }
  for (let point = 0; point < owners.length; point++) {
    const x = cloud.xyz[3 * point];
    const y = cloud.xyz[3 * point + 1];
    const z = cloud.xyz[3 * point + 2];
    for (const { low, high, slot } of cells[grid.row(y) * GRID_CELLS + grid.column(x)]) {
      if (x < low[0] || x > high[0] || y < low[1] || y > high[1]) continue;
      if (z < low[2] || z > high[2]) continue;
      owners[point] = slot;
      break;
    }
  }
}

// Gives each point to the one of the `annotations` that has its id. The ids come in `runs`.
function claimPointsByIds(owners, runs, annotations) {
  const slotOfId = new Map(annotations.map(({ id, slot }) => [id, slot]));
  forEachRun(runs, (id, start, end) => {
    if (slotOfId.has(id)) owners.fill(slotOfId.get(id), start, end);
  });
}

// Returns for each point the `slot` of the one of `annotations` that it belongs to, or 0.
// `instances` has each group's runs of ids, or null if only its boxes are known.
// A prediction wins over the ground truth, and the `selected` one wins over all.
function findOwners(cloud, instances, annotations, selected) {
  const owners = new Uint32Array(cloud.length);
  const claim = (group, claimants) => {
    if (!claimants.length) return;
    if (instances[group]) claimPointsByIds(owners, instances[group], claimants);
    else claimPointsInBoxes(owners, cloud, claimants);
  };
  for (const group of ["known", "predicted"]) {
    claim(group, annotations.filter((annotation) => annotation.group === group));
  }
  if (selected) claim(selected.group, [selected]);
  return owners;
}

// Returns how to paint an annotation's points, or with null those of no object: how much of the
// scan's colour is kept, and what is added to it in full light (`lit`) and in any light (`flat`).
function paintFor(annotation, { isByObject, hasColour, selected, related }) {
  let kept = !isByObject && hasColour ? 1 : 0;
  let lit = kept ? [0, 0, 0] : PLAIN_COLOUR;
  let flat = [0, 0, 0];
  if (isByObject && annotation) lit = mixColours(annotation.drawnColour, WHITE, MIX.objectToWhite);
  if (selected && annotation === selected) {
    const fraction = isByObject ? 1 : MIX.selectedToHighlight;
    kept *= 1 - fraction;
    lit = mixColours(lit, HIGHLIGHT_COLOUR, fraction);
  } else if (selected && !related.has(annotation)) {
    const remainder = 1 - MIX.unrelatedToWhite;
    kept *= remainder;
    lit = lit.map((channel) => channel * remainder);
    flat = WHITE.map((channel) => channel * MIX.unrelatedToWhite);
  }
  return { kept, lit, flat };
}

// Returns three bytes for each point. `paints` has one of paintFor's for each slot in `owners`.
function paintPoints(cloud, owners, paints) {
  const colours = new Uint8ClampedArray(3 * cloud.length);
  for (let point = 0; point < cloud.length; point++) {
    const { kept, lit, flat } = paints[owners[point]];
    const brightness = cloud.brightness[point] / BRIGHTNESS_STEPS;
    for (let channel = 0; channel < 3; channel++) {
      const own = kept && kept * cloud.rgb[3 * point + channel];
      colours[3 * point + channel] = own + brightness * lit[channel] + flat[channel];
    }
  }
  return new Uint8Array(colours.buffer);
}
