"use strict";
// The script of viewer.html. Users' words reach the page only as textContent.
var viewer = (() => {
  const $ = (id) => document.getElementById(id);
  const content = JSON.parse($("content").textContent);
  const RADIANS = Math.PI / 180;
  const MOST_LABELS = 30;
  const cut = new deck.DataFilterExtension({ filterSize: 1 });
  const dashes = new deck.PathStyleExtension({ dash: true });
  let view, cloud, marks, shown, selected, camera, pressed;

  const orbit = { orbitAxis: "Z", orthographic: true, near: -1e4, far: 1e4 };
  const canvas = new deck.Deck({
    parent: $("stage"),
    views: new deck.OrbitView(orbit),
    controller: { doubleClickZoom: false },
    onViewStateChange: ({ viewState }) => {
      camera = viewState;
      draw();
    },
    onError: (error) => ($("hint").textContent = `This page needs WebGL 2: ${error.message}`),
  });

  function unpack(packed) {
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

  // Each point is filtered by its height. A wall seen from behind gets one above every cut.
  function points() {
    const side = $("walls").checked ? 5 * Math.round(camera.rotationOrbit / 5) : null;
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
    return cloud.data;
  }

  function markAround(point) {
    const holds = ({ box }) =>
      [0, 1, 2].every((k) => Math.abs(cloud.xyz[3 * point + k] - box[k]) <= box[3 + k] / 2 + 0.03);
    const volume = ({ box }) => box[3] * box[4] * box[5];
    return shown.filter(holds).sort((a, b) => volume(a) - volume(b))[0] ?? null;
  }

  function layers() {
    const faded = (mark) => (selected && mark !== selected ? 90 : 255);
    const triggers = { all: selected?.label };
    const flat = { depthCompare: "always" };
    const under = shown.filter(({ box }) => box[2] - box[5] / 2 < $("ceiling").valueAsNumber);
    const labelled = $("labels").checked ? under.slice(0, MOST_LABELS) : [];
    return [
      new deck.ScatterplotLayer({
        id: `points-${view.cloud}`,
        data: points(),
        billboard: true,
        antialiasing: false,
        radiusUnits: "common",
        radiusMinPixels: 0.7,
        pickable: true,
        extensions: [cut],
        filterRange: [-1e8, $("ceiling").valueAsNumber],
      }),
      new deck.PathLayer({
        id: "boxes",
        data: selected ? [...under, selected] : under,
        getPath: (mark) => mark.outline,
        getColor: (mark) => [...mark.colour, faded(mark)],
        getWidth: (mark) => (mark === selected ? 4.5 : mark.hollow ? 1.2 : 2),
        getDashArray: (mark) => (mark.hollow ? [8, 8] : [0, 0]),
        widthUnits: "pixels",
        billboard: true,
        jointRounded: true,
        pickable: true,
        parameters: flat,
        extensions: [dashes],
        updateTriggers: triggers,
      }),
      ...[labelled.filter((mark) => mark !== selected), selected ? [selected] : []].map(
        (data, chosen) =>
          new deck.TextLayer({
            id: `labels-${chosen}`,
            data,
            getText: (mark) => mark.label.slice(0, 40),
            getPosition: ({ box, hollow }) => [box[0], box[1], box[2] + (hollow ? 0 : box[5] / 2)],
            getColor: (mark) => (mark.hollow ? mark.colour : [255, 255, 255]),
            getBackgroundColor: (mark) => (mark.hollow ? [255, 255, 255] : mark.colour),
            getSize: chosen ? 17 : 13,
            background: true,
            backgroundPadding: [3, 1],
            fontFamily: "system-ui, sans-serif",
            characterSet: "auto",
            pickable: true,
            parameters: flat,
          }),
      ),
    ];
  }

  function draw() {
    canvas.setProps({ viewState: camera, layers: layers() });
  }

  function select(mark) {
    selected = mark;
    for (const other of marks) other.row.setAttribute("aria-selected", other === mark);
    // Not scrollIntoView, which would also scroll a page that holds this one.
    const [row, list] = [mark?.row, $("list").parentNode].map((e) => e?.getBoundingClientRect());
    if (row && (row.top < list.top || row.bottom > list.bottom))
      $("list").parentNode.scrollBy(0, row.top - list.top - 40);
    draw();
  }

  function filter() {
    const chosen = (mark) => [mark.group, "both"].includes($("show").value);
    const passes = (mark) =>
      chosen(mark) &&
      ($("kind").selectedIndex === 0 || mark.kind === $("kind").value) &&
      (mark.score ?? 1) >= $("score").valueAsNumber;
    shown = marks.filter(passes);
    for (const mark of marks) mark.row.hidden = !passes(mark);
    $("count").textContent = `${shown.length} of ${marks.filter(chosen).length} boxes`;
    $("score").nextSibling.value = $("score").valueAsNumber.toFixed(2);
    $("ceiling").nextSibling.value = `${($("ceiling").value - cloud.ends[0][2]).toFixed(1)} m`;
    select(shown.includes(selected) ? selected : null);
  }

  function listed(mark, number, group) {
    const hollow = group === "known" && view.predicted !== null;
    const label = `${hollow ? "T" : ""}${number + 1} ${mark.name}`;
    const row = $("row").content.firstElementChild.cloneNode(true);
    const words = { tag: label, score: mark.score?.toFixed(2), text: mark.text, note: mark.note };
    for (const [part, text] of Object.entries(words))
      row.querySelector(`.${part}`).textContent = text ?? "";
    row.style.setProperty("--colour", `rgb(${mark.colour})`);
    row.classList.toggle("hollow", hollow);
    const own = { ...mark, group, hollow, label, row };
    row.onclick = row.onfocus = () => select(own);
    return own;
  }

  function framing([low, high]) {
    const [turn, tilt] = [content.azimuth * RADIANS, content.elevation * RADIANS];
    const [x, y, z] = high.map((end, k) => Math.max(end - low[k], 0.1));
    const across = x * Math.cos(turn) + y * Math.sin(turn);
    const up = (x * Math.sin(turn) + y * Math.cos(turn)) * Math.sin(tilt) + z * Math.cos(tilt);
    const scale = Math.min($("stage").clientWidth / across, $("stage").clientHeight / up) || 100;
    return {
      target: low.map((end, k) => (end + high[k]) / 2),
      zoom: Math.log2(0.88 * scale),
      rotationOrbit: -content.azimuth,
      rotationX: content.elevation,
    };
  }

  function open(number) {
    const before = view?.cloud;
    view = content.views[number];
    if (view.cloud !== before) {
      cloud = unpack(content.clouds[view.cloud]);
      camera = framing(cloud.ends);
      const [min, max] = [cloud.low[2], cloud.low[2] + 65536 * cloud.step[2]];
      Object.assign($("ceiling"), { min, max, value: cloud.ceiling ?? max });
    }
    marks = ["predicted", "known"].flatMap((group) =>
      (view[group] ?? []).map((mark, k) => listed(mark, k, group)),
    );
    const kinds = [...new Set(marks.map((mark) => mark.kind))].sort();
    $("kind").replaceChildren(...["All", ...kinds].map((kind) => new Option(kind, kind)));
    $("list").replaceChildren(...marks.map((mark) => mark.row));
    $("title").textContent = view.title;
    $("note").textContent = view.note;
    $("score").value = view.minScore;
    $("score").parentNode.hidden = !view.predicted;
    $("show").parentNode.hidden = !(view.predicted && view.known.length);
    if ($("show").parentNode.hidden) $("show").value = view.predicted ? "predicted" : "known";
    filter();
  }

  // The view at three times the screen's size, with the captions beside it.
  async function save() {
    const large = new deck.Deck({
      parent: $("stage"),
      views: new deck.OrbitView(orbit),
      viewState: camera,
      layers: layers(),
      useDevicePixels: 3,
    });
    do await new Promise(requestAnimationFrame);
    while (!large.isInitialized || large.getCanvas().width < 2 * $("stage").clientWidth);
    const said = shown.filter((mark) => mark.text).slice(0, MOST_LABELS);
    const [source, sheet] = [large.getCanvas(), document.createElement("canvas")];
    const pen = sheet.getContext("2d");
    const font = (pen.font = "42px system-ui, sans-serif");
    const lines = said.flatMap((mark) => {
      const rows = [""];
      for (const word of `${mark.label}: ${mark.text}`.split(" ")) {
        if (pen.measureText(rows.at(-1) + word).width > 1100) rows.push("    ");
        rows[rows.length - 1] += `${word} `;
      }
      return rows.map((text) => [text, mark.colour]);
    });
    sheet.width = source.width + (lines.length ? 1160 : 0);
    sheet.height = Math.max(source.height, 56 * (lines.length + 2));
    Object.assign(pen, { font, fillStyle: "white" }).fillRect(0, 0, sheet.width, sheet.height);
    large.redraw("save"); // a WebGL canvas can be read only in the task that drew it
    pen.drawImage(source, 0, (sheet.height - source.height) / 2);
    large.finalize();
    lines.forEach(([text, colour], k) => {
      pen.fillStyle = `rgb(${colour})`;
      pen.fillText(text, source.width + 20, sheet.height / 2 + 56 * (k + 1 - lines.length / 2));
    });
    const link = { href: sheet.toDataURL("image/png"), download: `${view.title}.png` };
    Object.assign(document.createElement("a"), link).click();
  }

  $("view").append(...content.views.map(({ title }) => new Option(title)));
  $(content.views.length > 1 ? "title" : "view").hidden = true;
  $("view").onchange = () => open($("view").selectedIndex);
  for (const id of ["show", "kind", "score", "ceiling", "walls", "labels"]) $(id).oninput = filter;
  // Not deck's own click, which takes a slow machine's for a long press.
  $("stage").addEventListener("pointerdown", (event) => (pressed = event), true);
  $("stage").onclick = ({ offsetX: x, offsetY: y }) => {
    if (Math.hypot(x - pressed.offsetX, y - pressed.offsetY) > 4) return;
    const hit = canvas.pickObject({ x, y, radius: 3 });
    select(hit && (hit.object ?? markAround(hit.index)));
  };
  $("save").onclick = save;
  document.onkeydown = (event) => event.key === "Escape" && select(null);
  open(0);
  return canvas;
})();
