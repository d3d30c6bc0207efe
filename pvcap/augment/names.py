"""Looking up the names in the mixer's settings: those of classes, and objects' own.

An object's own name is its dataset's word for it, such as `pillow` for one of the class `others`.
Matching ignores case, and `_` in place of a space.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from difflib import get_close_matches

import numpy as np

from pvcap.db import Store
from pvcap.errors import PvcapError, first_few
from pvcap.io.datasets.scan_names import normalise_name

_MAX_SUGGESTIONS = 4
_MIN_SIMILARITY = 0.7  # of a misspelt name to a suggestion, from 0 to 1
_MAX_LISTED_CLASSES = 40
_MAX_LISTED_NAMES = 10


def find_class(db: Store, name: str) -> int | None:
    """Return the index of the class called `name` in the label set of `db`, if there is one."""
    classes = db.label_set.classes
    if name in classes:
        return classes.index(name)
    index_of_name = {normalise_name(class_name): k for k, class_name in enumerate(classes)}
    return index_of_name.get(normalise_name(name))


def look_up_classes(db: Store, names: Iterable[str], setting: str) -> list[int]:
    """Return the index of each named class in a database's label set.

    Args:
        db: The database.
        names: Class names.
        setting: The setting that gave the names, for the error message.

    Raises:
        PvcapError: If a name is not a class.
    """
    classes = db.label_set.classes
    indices = []
    for name in names:
        index = find_class(db, name)
        if index is None:
            raise PvcapError(
                f"{setting}: {db.label_set.name} has no class '{name}'.{_suggest(name, classes)} "
                f"Choose from {first_few(classes, _MAX_LISTED_CLASSES)}."
            )
        indices.append(index)
    return indices


def find_named_objects(db: Store, name: str, setting: str) -> np.ndarray:
    """Mark the objects that have a name of their own.

    Args:
        db: The database.
        name: The name, such as `pillow`.
        setting: The setting that gave the name, for the error message.

    Returns:
        A bool for each row of the object table.

    Raises:
        PvcapError: If no object has that name.
    """
    object_names = db.object_table.name
    known_names = [known for known, _ in Counter(object_names).most_common()]
    spellings = [known for known in known_names if normalise_name(known) == normalise_name(name)]
    if spellings:
        return np.isin(object_names, spellings)

    classes = db.label_set.classes
    own_names = [known for known in known_names if known not in classes]
    message = (
        f"{setting}: {db.path} has no class or object called '{name}'."
        f"{_suggest(name, [*classes, *own_names])} "
        f"Its classes are {first_few(classes, _MAX_LISTED_CLASSES)}."
    )
    if own_names:
        message += (
            f" Its objects' other names are {first_few(own_names, _MAX_LISTED_NAMES)}: "
            "`pvcap-db info --json` lists them."
        )
    raise PvcapError(message)


def _suggest(name: str, known_names: Sequence[str]) -> str:
    """A question that offers the names that are spelt alike or share a word, or else nothing."""
    wanted = normalise_name(name)
    known_by_form = {normalise_name(known): known for known in known_names}
    forms = get_close_matches(wanted, known_by_form, _MAX_SUGGESTIONS, _MIN_SIMILARITY)
    forms += [form for form in known_by_form if set(form.split()) & set(wanted.split())]
    suggestions = [f"'{known_by_form[form]}'" for form in dict.fromkeys(forms)]
    return f" Did you mean {' or '.join(suggestions[:_MAX_SUGGESTIONS])}?" if suggestions else ""
