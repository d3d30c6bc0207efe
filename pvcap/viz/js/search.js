// Searching the boxes by id, class and caption.
const WORD = /[\p{L}\p{N}]+/gu;
const ID = /^t?\d+$/; // "T" marks the ground truth beside predictions
const PLURAL_ENDING = /(?<=\p{L}{3})e?s$/u;

// Reads what was typed as `ids`, and as `patterns` that each find one word by its start.
function parseQuery(text) {
  const words = text.normalize().toLowerCase().match(WORD) ?? [];
  const stems = words.filter((word) => !ID.test(word)).map((word) => word.replace(PLURAL_ENDING, ""));
  return {
    ids: words.filter((word) => ID.test(word)),
    patterns: stems.map((stem) => new RegExp(`(?<![\\p{L}\\p{N}])${stem}`, "iu")),
  };
}

// Tells whether a box has one of the query's ids, if it has any, and all of its words.
function matchesQuery({ id, number, name, className, caption }, { ids, patterns }) {
  const hasId = ids.includes(String(id)) || ids.includes(number.toLowerCase());
  const text = `${name} ${className} ${caption}`.normalize();
  return (hasId || !ids.length) && patterns.every((pattern) => pattern.test(text));
}

// Writes text in an element, with the words that the query finds marked.
function writeMarked(element, text, { patterns }) {
  if (!patterns.length) {
    element.textContent = text;
    return;
  }
  const pieces = text.split(/([\p{L}\p{N}]+)/u).map((piece) => {
    if (!patterns.some((pattern) => pattern.test(piece))) return piece;
    return Object.assign(document.createElement("mark"), { textContent: piece });
  });
  element.replaceChildren(...pieces);
}
