"""The scene graph's public interface."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import islice
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from pvcap.graph import inputs
from pvcap.graph.describing import RELATION_PHRASES, Describer
from pvcap.graph.encoder import SentenceEncoder, default_encoder
from pvcap.graph.features import SceneFeatures
from pvcap.graph.grounding import GraphAnswer, Ranking, explain_absence, no_match, to_grounding
from pvcap.graph.layout import BoxLayout
from pvcap.graph.meanings import match_meaning
from pvcap.graph.naming import Candidates, NameIndex, NameMatch, match_name
from pvcap.graph.objection_features import SentenceMeasurer
from pvcap.graph.objections import Objection, default_objection_model, find_objection, misnames
from pvcap.graph.ranking import Ranker, depends_on_namesakes
from pvcap.graph.relations import TRUE
from pvcap.graph.repair import Repairer
from pvcap.graph.scorer import default_scorer
from pvcap.graph.verification import Verifier
from pvcap.text.claims import Description
from pvcap.text.parser import parse

_RELATIONS_PER_OBJECT = 3
_MAX_SENTENCES_TRIED = 10
_MIN_LEAD = 0.75  # in log-probability, for a description to single its object out


class SceneGraph:
    """The K objects of one room, and how they relate.

    It finds the objects that a sentence means, describes objects, and checks and repairs
    sentences. It takes at most `MAX_OBJECTS` objects, and sentences of at most `MAX_TOKENS` tokens.

    Args:
        names: Each object's class in plain English, such as 'office chair'.
        boxes: (K, 6) centres and sizes in metres, with z up.
        colours: (K, 3) mean RGB from 0 to 255. A row of NaN is an unknown colour.
        scores: (K,) a detector's confidence in each object, from 0 to 1.
        class_probabilities: For each object, a mapping from class name to probability.
        complete: Whether every object has its whole box, however small it is, as in a pseudo
            frame. Then `objection` is stricter.
        encoder: For a subject outside the lexicon. By default one is loaded when first needed.
            With False, such a subject matches nothing, and no model is ever downloaded.

    Raises:
        PvcapError: If an argument has the wrong shape or range.
    """

    def __init__(
        self,
        names: Sequence[str],
        boxes: ArrayLike,
        colours: ArrayLike | None = None,
        *,
        scores: ArrayLike | None = None,
        class_probabilities: Sequence[Mapping[str, float]] | None = None,
        complete: bool = False,
        encoder: SentenceEncoder | Literal[False] | None = None,
    ) -> None:
        self.names = inputs.checked_names(names)
        """Each object's class."""
        self.boxes = inputs.checked_boxes(boxes, len(self))
        """(K, 6) centres and sizes in metres."""
        if class_probabilities is not None:
            inputs.check_class_probabilities(class_probabilities, len(self))
        self._confidences = inputs.checked_scores(scores, len(self))
        self._index = NameIndex(self.names, class_probabilities)
        layout = BoxLayout(self.boxes, self._index)
        self._scene = SceneFeatures(layout, inputs.checked_colours(colours, len(self)))
        self._verifier = Verifier(self._scene, complete)
        self._is_complete = complete
        self._encoder = encoder
        self._scorer = default_scorer()

    def __len__(self) -> int:
        return len(self.names)

    def __repr__(self) -> str:
        return f"SceneGraph({len(self)} objects)"

    @cached_property
    def relations(self) -> list[tuple[int, str, int]]:
        """Up to three (row, relation, row) triples for each object, such as (2, 'on top of', 5)."""
        return [
            (row, RELATION_PHRASES[statement.relation][0], statement.anchors[0])
            for row in range(len(self))
            for statement in self._describer.relations(row)[:_RELATIONS_PER_OBJECT]
        ]

    def ground(
        self, sentence: str | Sequence[str], candidates: Iterable[int] | None = None
    ) -> GraphAnswer:
        """Find the objects that a sentence means.

        Args:
            sentence: English text, or its tokens.
            candidates: The rows that may be the answer. By default all. Any row may be an anchor.
        """
        tokens = inputs.checked_tokens(sentence)
        is_allowed = np.full(len(self), candidates is None)
        if candidates is not None:
            is_allowed[[inputs.checked_row(row, len(self)) for row in candidates]] = True
        description = self._parse(tokens)
        subject = description.subject
        if not is_allowed.any():
            return no_match(is_allowed, description, "There are no objects to choose from.")
        if not subject.noun and not subject.claims:
            return no_match(is_allowed, description, "The sentence names no object and no place.")

        named = self._index.candidates(subject.noun)
        advice = ""
        if not subject.is_known:
            named, advice = self._candidates_by_meaning(subject.noun)
        named = named.take(is_allowed[named.rows])
        if len(named.rows):
            ranking = self._score(description, named)
            return to_grounding(ranking, is_allowed, self._confidences, self._verifier)

        answer = no_match(is_allowed, description, f"{explain_absence(subject)} {advice}".strip())
        # In case the subject was misread, the other nouns still give an order.
        for other in description.nouns:
            named = self._index.candidates(other)
            if is_allowed[named.rows].any():
                ranking = self._score(
                    self._parse(tokens, other), named.take(is_allowed[named.rows])
                )
                guess = to_grounding(ranking, is_allowed, self._confidences, self._verifier)
                return answer._replace(rows=guess.rows)
        return answer

    def describe(self, row: int) -> str:
        """Return a short, true sentence that singles out the object in `row`, if any does."""
        return self.descriptions(row, 1)[0]

    def descriptions(self, row: int, count: int = 5) -> list[str]:
        """Return from 1 to `count` true sentences about the object in `row`, best first."""
        row = inputs.checked_row(row, len(self))
        singling = []
        others = []
        sentences = self._describer.sentences(row)
        for sentence in islice(sentences, max(count, _MAX_SENTENCES_TRIED)):
            if not self.confirms(sentence, row):
                continue
            lead = self._rank(self._parse(inputs.checked_tokens(sentence)), row).lead(row)
            if lead > _MIN_LEAD:
                singling.append(sentence)
            else:
                others.append((lead <= 0, sentence))
            if len(singling) >= count:
                break
        others.sort(key=lambda pair: pair[0])
        ordered = singling + [sentence for _, sentence in others]
        return ordered[: max(count, 1)] or [self.introduce(row)]

    def introduce(self, row: int) -> str:
        """Return a sentence that only names the object in `row`, such as 'this is a chair.'."""
        return self._describer.bare_sentence(inputs.checked_row(row, len(self)))

    def objection(self, sentence: str | Sequence[str], row: int) -> Objection | None:
        """Check a person's sentence leniently. What boxes cannot judge does not count.

        Args:
            sentence: English text, or its tokens.
            row: The object that it should describe.

        Returns:
            None if the sentence can be about that object. Otherwise what is wrong: its 'subject',
            a 'neighbour' that is not near, or another 'relation'.
        """
        row = inputs.checked_row(row, len(self))
        description = self._parse_about(inputs.checked_tokens(sentence), row)
        if misnames(description, self.names[row], self._is_complete):
            return "subject"
        if self._verifier.confirms_placement(description, row):
            return None
        model = default_objection_model()
        measurer = SentenceMeasurer(self._scene.layout, self._verifier, model.neighbour_rates)
        measured = measurer.measure(self._rank(description, row), row)
        return find_objection(description, measured, model, self._is_complete)

    def holds_despite_namesakes(self, sentence: str | Sequence[str], row: int) -> bool:
        """Check quickly that a sentence does not depend on what other objects have its noun.

        Args:
            sentence: English text, or its tokens.
            row: The object that it should describe.

        Returns:
            Whether it compares, orders and denies nothing, and one of its claims is plainly true
            of that object. A sentence that gives only colours or a kind of room passes too.
        """
        row = inputs.checked_row(row, len(self))
        subject = self._parse_about(inputs.checked_tokens(sentence), row).subject
        if depends_on_namesakes(subject):
            return False
        levels = self._verifier.name_levels(subject.noun)
        claims = [claim for claim in subject.claims if claim.relation not in ("colour", "room")]
        verdicts = (self._verifier.judge_claim(claim, levels)[row] for claim in claims)
        return not claims or TRUE in verdicts

    def confirms(self, sentence: str | Sequence[str], row: int) -> bool:
        """Check a generated caption strictly.

        Args:
            sentence: English text, or its tokens.
            row: The object that it should describe.

        Returns:
            Whether it names that object's class, and the graph bears out all else that it says.
            A claim that cannot be verified, such as a material or a kind of room, fails.
        """
        row = inputs.checked_row(row, len(self))
        return self._verifier.confirms(self._parse(inputs.checked_tokens(sentence)), row)

    def repair(self, sentence: str | Sequence[str], row: int) -> tuple[str, ...] | None:
        """Change a caption as little as will make `confirms` accept it.

        Args:
            sentence: English text, or its tokens.
            row: The object that it should describe.

        Returns:
            Its tokens, with the subject, a colour, an anchor or a relation replaced or a clause
            dropped. None if no such changes are enough.
        """
        row = inputs.checked_row(row, len(self))
        repairer = Repairer(row, self._parse, self._verifier, self._describer)
        return repairer.repair(inputs.checked_tokens(sentence))

    @cached_property
    def _describer(self) -> Describer:
        return Describer(self._scene, self._verifier, self._confidences)

    def _parse(self, tokens: tuple[str, ...], subject_noun: tuple[str, ...] = ()) -> Description:
        return parse(tokens, self._index.nouns_in(tokens), subject_noun)

    def _score(self, description: Description, named: Candidates) -> Ranking:
        ranker = Ranker(self._scene, self._confidences, self._scorer, description)
        return Ranking(description, named, ranker.score_subject(named) if len(named.rows) else [])

    def _parse_about(self, tokens: tuple[str, ...], row: int) -> Description:
        """Parse a sentence that should be about `row`, even if it starts with another object."""
        description = self._parse(tokens)
        if not self._is_complete:
            nouns = (description.subject.noun, *description.nouns)
            for noun in nouns:
                if not noun or match_name(noun, self.names[row]) < NameMatch.NONE:
                    return description if noun == nouns[0] else self._parse(tokens, noun)
        return description

    def _rank(self, description: Description, row: int) -> Ranking:
        """Score the subject's candidates, among which `row` is sure to be."""
        named = self._index.candidates(description.subject.noun)
        if row not in named.rows:
            named = self._index.namesakes(row)
        return self._score(description, named)

    def _candidates_by_meaning(self, words: tuple[str, ...]) -> tuple[Candidates, str]:
        """The objects that unknown words mean, and what to do if there is no encoder."""
        encoder = default_encoder() if self._encoder is None else self._encoder
        if not isinstance(encoder, SentenceEncoder):
            levels = [NameMatch.NONE] * len(self._index.classes)
            return self._index.candidates_by_class(levels), str(encoder or "")
        return self._index.candidates_by_class(
            match_meaning(encoder, words, self._index.classes)
        ), ""
