// The filters, and the side panel's account of what passes them.
let query = parseQuery("");

// Tells whether a box passes the class filter, whose first option is for all classes.
function passesClass(annotation) {
  return byId("class").selectedIndex === 0 || annotation.className === byId("class").value;
}

// Tells whether a box passes the score filter. The ground truth has no score, and always does.
function passesScore(annotation) {
  return (annotation.score ?? 1) >= byId("score").valueAsNumber;
}

// Tells whether a box is of the group that is shown: predictions, the ground truth, or both.
function passesGroup(annotation) {
  return [annotation.group, "both"].includes(byId("show").value);
}

// Tells whether a box is one that is searched for. With nothing typed, all are.
function passesSearch(annotation) {
  return matchesQuery(annotation, query);
}

// Sets the score filter as high as lets a score pass.
function admitScore(score) {
  byId("score").value = Math.floor(100 * score) / 100;
}

// Loosens just the filters that hide some boxes.
function reveal(wanted) {
  if (!wanted.every(passesSearch)) byId("search").value = "";
  if (!wanted.every(passesClass)) byId("class").selectedIndex = 0;
  for (const annotation of wanted) {
    if (!passesScore(annotation)) admitScore(annotation.score);
  }
  applyFilters();
}

// Matches the predictions that pass the score filter with the ground truth, and shows the counts.
function updateVerdicts() {
  const confident = annotations.filter(passesScore);
  const inGroup = (group) => confident.filter((annotation) => annotation.group === group);
  for (const annotation of annotations) annotation.verdict = annotation.reason = undefined;
  assignVerdicts(inGroup("predicted"), inGroup("known"));
  const counted = confident.filter(passesClass);
  for (const verdict of ["right", "wrong", "missed"]) {
    byId(verdict).value = counted.filter((annotation) => annotation.verdict === verdict).length;
  }
}

// Styles a box: in its class's colour or its own, or beside the ground truth in its verdict's.
function restyle(annotation, isComparing) {
  annotation.isThin = annotation.faint || (isComparing && annotation.verdict === "found");
  annotation.isDashed =
    annotation.faint || annotation.role === "Guess" || (isComparing && annotation.group === "known");
  if (isComparing) annotation.drawnColour = VERDICT_COLOURS[annotation.verdict] ?? FAINT_COLOUR;
  else if (annotation.faint) annotation.drawnColour = FAINT_COLOUR;
  else annotation.drawnColour = isColouredByObject() ? annotation.ownColour : annotation.colour;
}

// Brings a box's row in the list into line with its style and the search.
function updateRow({ row, drawnColour, isDashed, caption, note, reason }) {
  row.style.setProperty("--colour", `rgb(${drawnColour})`);
  row.querySelector(".tag").classList.toggle("hollow", isDashed);
  writeMarked(row.querySelector(".text"), caption, query);
  row.querySelector(".note").textContent = `${note} ${reason ?? ""}`.trim();
}

// Says why the list is empty, given the boxes of the shown group and those that the search finds.
function whyEmpty(inShownGroup, searchedFor) {
  if (!inShownGroup.length) {
    if (byId("show").value === "known") return "This scene has no labelled objects.";
    return view.isGrounding ? "There is no object to show." : "No objects were found.";
  }
  if (searchedFor.length) return "No object passes the filters.";
  return `No caption, class or id matches “${byId("search").value.trim()}”.`;
}

// Shows how many boxes are listed, and offers a way to those that are not.
function updateCount(inShownGroup) {
  const searchedFor = inShownGroup.filter(passesSearch);
  const total = `${inShownGroup.length} ${inShownGroup.length === 1 ? "object" : "objects"}`;
  const isAll = filtered.length === inShownGroup.length;
  byId("count").textContent = isAll ? total : `${filtered.length} of ${total}`;
  byId("finder").hidden = !inShownGroup.length;
  byId("empty").textContent = filtered.length ? "" : whyEmpty(inShownGroup, searchedFor);

  const wanted = searchedFor.length ? searchedFor : inShownGroup;
  const numHidden = wanted.length - filtered.length;
  const button = byId("reveal");
  button.hidden = !numHidden;
  button.textContent = searchedFor.length
    ? `Show ${numHidden} hidden by score or class`
    : "Clear the search";
  button.onclick = () => {
    if (searchedFor.length) reveal(searchedFor);
    else clearSearch();
    byId("panel").focus({ preventScroll: true }); // the button is gone
  };
}

// Empties the search box, and leaves the other filters.
function clearSearch() {
  byId("search").value = "";
  applyFilters();
}

// Shows where the cut is, as a height above the floor.
function updateCutHeight() {
  const height = byId("ceiling").value - cloud.bounds[0][2];
  byId("ceiling").nextSibling.value = `${height.toFixed(1)} m`;
}

// Brings the list, the counts and the picture into line with the controls.
function applyFilters() {
  query = parseQuery(byId("search").value);
  const hasVerdicts = !byId("show").parentNode.hidden && !view.isGrounding;
  if (hasVerdicts) updateVerdicts();
  const isComparing = hasVerdicts && byId("show").value === "both";
  byId("verdicts").hidden = !hasVerdicts;
  byId("verdicts").classList.toggle("legend", isComparing);

  const inShownGroup = annotations.filter(passesGroup);
  filtered = inShownGroup.filter(passesClass).filter(passesScore).filter(passesSearch);
  for (const annotation of annotations) {
    annotation.row.hidden = true;
    restyle(annotation, isComparing);
  }
  for (const annotation of filtered) {
    annotation.row.hidden = false;
    updateRow(annotation);
  }
  updateCount(inShownGroup);
  byId("score").nextSibling.value = byId("score").valueAsNumber.toFixed(2);
  select(filtered.includes(selected) ? selected : null);
}
