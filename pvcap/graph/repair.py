"""Making a caption true by the least change of its words."""

from collections.abc import Callable, Iterator
from itertools import pairwise

from pvcap.graph.describing import Describer, is_plural_name, with_article
from pvcap.graph.naming import NameMatch
from pvcap.graph.verification import Verifier
from pvcap.text.claims import Claim, Description, Entity, Span
from pvcap.text.tokens import tokenize

Tokens = tuple[str, ...]

_MAX_EDITS = 8
_MAX_ANCHORS_TRIED = 4
_JOINS = frozenset(["and", ",", "but", "or", "-"])
# Words that lead up to a claim, and mean nothing once it is gone.
_LEAD_INS = _JOINS | {
    *("is", "are", "'s", "that", "which", "also", "located", "placed", "positioned", "situated"),
    *("sitting", "sits", "sets", "standing", "stands", "resting", "right", "directly", "just"),
}
_PRONOUNS = frozenset(["it", "they", "this", "these", "there"])
_DANGLING = _LEAD_INS - {"right"} | {"a", "an", "the", "of", "to", "with", "has", "in", "made"}
_SINGULAR_TO_PLURAL = {"is": "are", "it": "they", "this": "these", "a": "some", "an": "some"}
_PLURAL_TO_SINGULAR = {"are": "is", "they": "it", "these": "this", "some": "a"}


def _replaced(tokens: Tokens, span: Span, words: Tokens) -> Tokens:
    """Replace a span, and make the article before it agree."""
    edited = [*tokens[: span[0]], *words, *tokens[span[1] :]]
    start = span[0]
    if 0 < start < len(edited) and edited[start - 1] in ("a", "an"):
        edited[start - 1] = "an" if edited[start][0] in "aeiou" else "a"
    return tuple(edited)


def _sentence_round(tokens: Tokens, place: int) -> Span:
    stops = [-1, *(index for index, token in enumerate(tokens) if token == "."), len(tokens)]
    return next((before + 1, stop) for before, stop in pairwise(stops) if place <= stop)


class Repairer:
    """Repairs captions of one object.

    Args:
        row: The object's row.
        parse: The scene's parser.
        verifier: The judge of claims about the scene.
        describer: The source of true phrases.
    """

    def __init__(
        self,
        row: int,
        parse: Callable[[Tokens], Description],
        verifier: Verifier,
        describer: Describer,
    ) -> None:
        self._row = row
        self._parse = parse
        self._verifier = verifier
        self._describer = describer

    def repair(self, tokens: Tokens) -> Tokens | None:
        """Return `tokens` with one fault after another put right, or None if that fails."""
        if not self._parse(tokens).subject.noun_spans:
            return None
        edited = self._renamed(tokens)
        for _ in range(_MAX_EDITS):
            if self._verifier.confirms(self._parse(edited), self._row):
                return edited
            num_faults = self._count_faults(edited)
            options = (option for option in self._edits(edited) if self._is_well_formed(option))
            better = next((o for o in options if self._count_faults(o) < num_faults), None)
            if better is None:
                break
            edited = better
        return None

    def _renamed(self, tokens: Tokens) -> Tokens:
        subject = self._parse(tokens).subject
        if self._verifier.is_named(subject, self._row):
            return tokens
        noun = self._describer.nouns[self._row]
        was_plural = subject.is_plural or is_plural_name(" ".join(subject.noun))
        for span in sorted(subject.noun_spans, reverse=True):
            tokens = _replaced(tokens, span, tuple(noun.split()))
        if is_plural_name(noun) == was_plural:
            return tokens
        subject = self._parse(tokens).subject
        forms = _SINGULAR_TO_PLURAL if is_plural_name(noun) else _PLURAL_TO_SINGULAR
        in_claims = {place for claim in subject.claims for place in range(*claim.span)}
        tokens = tuple(t if k in in_claims else forms.get(t, t) for k, t in enumerate(tokens))
        return _replaced(tokens, (subject.span[0] + 1,) * 2, ())

    def _count_faults(self, tokens: Tokens) -> int:
        description = self._parse(tokens)
        subject = description.subject
        if not self._verifier.is_named(subject, self._row):
            return len(tokens) + _MAX_EDITS**2
        is_viewed = bool(description.facing or description.standing)
        loose_words = {*subject.modifiers, *description.unknown_words}
        num_faults = len(self._verifier.unconfirmed_claims(subject, self._row)) + len(loose_words)
        return num_faults + (not description.is_complete) + is_viewed + len(description.unattached)

    def _is_well_formed(self, tokens: Tokens) -> bool:
        """Whether no sentence breaks off, and no neighbour is named twice."""
        for token, following in pairwise((".", *tokens, ".")):
            breaks_off = token in _DANGLING and following in (".", ",", "and")
            if breaks_off and (token, following) != (",", "and"):
                return False
            if token in (".", "a", "an", "the", "is") and following in _JOINS:
                return False
        claims = self._parse(tokens).subject.claims
        mentions = [anchor.noun for claim in claims for anchor in claim.anchors]
        mentions += [(c.relation,) for c in claims if not c.anchors and c.relation != "colour"]
        return len(set(mentions)) == len(mentions)

    def _edits(self, tokens: Tokens) -> Iterator[Tokens]:
        """Changes that may remove a fault, from the smallest to the largest."""
        description = self._parse(tokens)
        subject = description.subject
        for place, token in enumerate(tokens):
            if token in subject.modifiers:
                yield from self._without(tokens, (place, place + 1), subject)
        for claim in self._verifier.unconfirmed_claims(subject, self._row):
            colour = self._describer.colour(self._row)
            if claim.relation == "colour" and colour and colour not in tokens[slice(*subject.span)]:
                yield _replaced(tokens, claim.span, (colour,))
            is_located = bool(claim.anchors) or claim.span[1] - claim.span[0] > 2
            if is_located:
                yield from self._relocated(tokens, claim, subject)
            else:
                yield from self._without(tokens, claim.span, subject)
        stops = [place + 1 for place, token in enumerate(tokens) if token == "."]
        for start, end in reversed(list(pairwise(sorted({*stops, len(tokens)})))):
            yield tokens[:start] + tokens[end:]

    def _relocated(self, tokens: Tokens, claim: Claim, subject: Entity) -> Iterator[Tokens]:
        """Change a claim's anchor, or else its relation, or else drop or replace all of it."""
        describer = self._describer
        span = (claim.span[0], _end_of_claim(claim))
        if span[0] > 0 and tokens[span[0] - 1] in ("right", "directly", "just"):
            span = (span[0] - 1, span[1])
        statements = [
            *describer.relations(self._row, with_sides=False),
            *describer.places(self._row),
        ]
        is_plain = not claim.is_inverted and not claim.is_negated and claim.relation != "with"
        if is_plain and len(claim.anchors) == 1:
            anchor = claim.anchors[0]
            if anchor.noun_spans and (anchor.claims or anchor.modifiers):
                bare = ("the", *tokens[slice(*anchor.noun_spans[0])])
                yield _replaced(tokens, (anchor.span[0], span[1]), bare)
            levels = self._verifier.name_levels(anchor.noun)
            for statement in statements:
                if statement.anchors and levels[statement.anchors[0]] <= NameMatch.BROADER:
                    yield _reworded(tokens, span, statement.phrase)
            for row in describer.neighbours(self._row)[:_MAX_ANCHORS_TRIED]:
                phrase = tokenize(describer.anchor_phrase(self._row, row))
                yield _replaced(tokens, (anchor.span[0], span[1]), phrase)
        has_other = any(c.anchors and c is not claim for c in subject.claims)
        if has_other:
            yield from self._without(tokens, span, subject)
        for statement in statements if is_plain else ():
            yield _reworded(tokens, span, statement.phrase)
        yield from self._without(tokens, span, subject)

    def _without(self, tokens: Tokens, span: Span, subject: Entity) -> Iterator[Tokens]:
        """Drop a span, with the words that only lead up to it or on from it."""
        start, end = span
        if tokens[end : end + 2] in (("in", "color"), ("in", "shape"), ("in", "size")):
            end += 2
        if tokens[end : end + 1] in (("sized",), ("shaped",), ("colored",)):
            end += 1
        if start > 0 and tokens[start - 1] in ("very", "slightly", "most"):
            start -= 1
        sentence_start, sentence_end = _sentence_round(tokens, start)
        next_start = end
        while next_start < sentence_end and tokens[next_start] in _JOINS:
            next_start += 1
        if next_start < sentence_end:
            if next_start > end and tokens[next_start] in ("is", "are") and start:
                next_start += tokens[start - 1] in ("is", "are")
            follows_join = start > 0 and tokens[start - 1] in _JOINS and next_start == end
            yield _replaced(tokens, (start - follows_join, next_start), ())
            return
        had_verb = False
        while start > sentence_start and tokens[start - 1] in _LEAD_INS:
            start -= 1
            is_main_verb = tokens[start] in ("is", "are", "sits", "sets", "stands")
            had_verb = (had_verb or is_main_verb) and tokens[start] not in ("that", "which", "and")
        if not had_verb and start > sentence_start and tokens[start - 1] not in _PRONOUNS:
            yield tokens[:start] + tokens[end:]
        elif sentence_start > 0:
            yield tokens[:sentence_start] + tokens[sentence_end + 1 :]
        elif tokens[0] in ("the", "this", "these") and start > 1:  # 'the chair is red.'
            noun_phrase = " ".join(tokens[1:start])
            opening = "these are" if is_plural_name(tokens[start - 1]) else "this is"
            is_superlative = any(word.endswith("est") for word in tokens[1 : start - 1])
            noun_phrase = (
                f"the {noun_phrase}"
                if is_superlative
                else with_article(noun_phrase, tokens[start - 1])
            )
            yield (*f"{opening} {noun_phrase}".split(), *tokens[end:])


def _reworded(tokens: Tokens, span: Span, phrase: str) -> Tokens:
    """Put a phrase in place of a span, and of a verb such as 'sitting' that went with it."""
    start = span[0]
    if start > 0 and tokens[start - 1] in ("sitting", "resting", "lying", "standing"):
        start -= 1
    return _replaced(tokens, (start, span[1]), tokenize(phrase))


def _end_of_claim(claim: Claim) -> int:
    """Where a claim ends, with all that is said of its anchors."""
    inner = [_end_of_claim(other) for anchor in claim.anchors for other in anchor.claims]
    return max([claim.span[1], *inner])
