// A selected object's relations: as a list, and as lines in the picture.
// A relation has a `subject`, a `phrase` and an `anchor`, as in: 7 lamp, "on top of", 3 desk.
const RELATION_COLOUR = [28, 30, 33];
const RELATION_WIDTH_PIXELS = { own: 2.5, other: 1.3 };
const ANCHOR_DOT_PIXELS = 4;

// Reads one group's triples of ids. It gives each annotation the `relations` that it is the subject
// of, and the `mentions` that it is the anchor of.
function linkRelations(annotations, triples) {
  const annotationOfId = new Map(annotations.map((annotation) => [annotation.id, annotation]));
  const relations = triples
    .map(([subjectId, phrase, anchorId]) => ({
      subject: annotationOfId.get(subjectId),
      phrase,
      anchor: annotationOfId.get(anchorId),
    }))
    .filter(({ subject, anchor }) => subject && anchor);
  for (const relation of relations) {
    relation.subject.relations.push(relation);
    relation.anchor.mentions.push(relation);
  }
}

// Returns the object at a relation's other end.
function otherEnd({ subject, anchor }, annotation) {
  return subject === annotation ? anchor : subject;
}

// Returns the relations to draw for an annotation, which may be null. A bed or a table can have
// dozens of mentions, so those count only while their list is unfolded.
function shownRelations(annotation) {
  if (!annotation) return [];
  return [...annotation.relations, ...(byId("mentions").open ? annotation.mentions : [])];
}

// Returns the set of objects at the other ends of those relations.
function relatedTo(annotation) {
  return new Set(shownRelations(annotation).map((relation) => otherEnd(relation, annotation)));
}

// Makes the list's entry for one of the `selected` object's relations. Its button calls `follow`.
function relationElement(relation, selected, follow) {
  const other = otherEnd(relation, selected);
  const button = document.createElement("button");
  button.className = other.isDashed ? "tag hollow" : "tag";
  button.style.setProperty("--colour", `rgb(${other.drawnColour})`);
  button.textContent = other.label;
  button.onclick = () => follow(other);
  const element = document.createElement("p");
  if (relation.subject === selected) element.append(`It is ${relation.phrase} `, button);
  else element.append(button, ` is ${relation.phrase} it`);
  return element;
}

// Lists the `selected` object's relations and mentions, with buttons that call `follow`.
function listRelations(selected, follow) {
  const entries = (relations) => relations.map((each) => relationElement(each, selected, follow));
  const { label, relations, mentions } = selected;
  byId("subject").textContent = `Relations of ${label}`;
  byId("anchors").replaceChildren(...entries(relations));
  if (!relations.length) byId("anchors").textContent = "None was found.";
  byId("mentions").hidden = !mentions.length;
  byId("mentions").firstElementChild.textContent = `Other objects' relations to it (${mentions.length})`;
  byId("mentions").lastElementChild.replaceChildren(...entries(mentions));
  byId("relations").scrollTop = 0;
}

// Makes the deck.gl layers of the lines between the `selected` object and those related to it.
function relationLayers(selected) {
  const centre = ({ box }) => box.slice(0, 3);
  const width = ({ subject }) => RELATION_WIDTH_PIXELS[subject === selected ? "own" : "other"];
  const onTop = { billboard: true, parameters: { depthCompare: "always" } };
  const lines = {
    ...onTop,
    data: shownRelations(selected),
    getPath: ({ subject, anchor }) => [centre(subject), centre(anchor)],
    widthUnits: "pixels",
    capRounded: true,
  };
  const haloWidth = (relation) => width(relation) + HALO_PIXELS;
  return [
    new deck.PathLayer({ ...lines, id: "halos", getColor: WHITE, getWidth: haloWidth }),
    new deck.PathLayer({ ...lines, id: "relations", getColor: RELATION_COLOUR, getWidth: width }),
    new deck.ScatterplotLayer({
      ...onTop,
      id: "ends",
      data: [...relatedTo(selected)],
      getPosition: centre,
      getFillColor: RELATION_COLOUR,
      getRadius: ANCHOR_DOT_PIXELS,
      radiusUnits: "pixels",
      pickable: true,
    }),
  ];
}
