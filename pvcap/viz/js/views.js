// Opening one of the page's views: its points, its boxes and their rows in the list.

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

  const annotation = { ...packed, group, number, label, isAnswer, row, relations: [], mentions: [] };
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
