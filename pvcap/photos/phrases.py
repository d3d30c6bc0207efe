"""The phrases of a sentence that say how something looks, such as 'white mug'.

Words about where it is, or how it compares with others, are left to the scene graph.
"""

from collections.abc import Sequence
from typing import NamedTuple

from pvcap.text import lexicon
from pvcap.text.claims import Entity, Span
from pvcap.text.nouns import KNOWN_NOUNS, singular
from pvcap.text.phrases import Chunk, chunk

_VISIBLE_ATTRIBUTES = frozenset(["colour", "dark", "light", "open", "closed", "square", "oblong"])
_OPENING_WORDS = frozenset(
    word
    for table in (lexicon.DETERMINERS, lexicon.NUMBERS)
    for phrases in table.values()
    for word in phrases.replace(",", " ").split()
) | {"one", "that"}
# The lexicon knows these only as a material, a colour or a part.
_ALSO_NOUNS = frozenset(["glass", "orange", "lid", "knob", "panel", "wheels"])
_STOP = Chunk("stop", "stop", (), (0, 0))


class Phrase(NamedTuple):
    """One noun phrase of a sentence."""

    words: tuple[str, ...]
    """Those that say how the thing looks, as they were typed."""
    other_words: tuple[str, ...]
    """Those for the scene graph, such as 'the' and 'largest'."""
    span: Span
    """Where all of them stand."""
    noun: tuple[str, ...]
    """The parser's noun, with misspellings corrected. Empty if it misses the phrase's head."""
    is_plain: bool
    """Whether the scene graph can judge every word, given a box of that noun."""
    has_several: bool
    """Whether several things are meant."""

    @property
    def text(self) -> str:
        """What the image models are asked for. They judge one thing at a time."""
        *first_words, last = self.words
        return " ".join([*first_words, singular(last) if self.has_several else last])


def find_phrases(tokens: Sequence[str]) -> list[tuple[Phrase, Phrase | None]]:
    """Find the noun phrases among a sentence's `tokens` that name things.

    Returns:
        Each phrase, and the same with what follows it if that may describe it too, as in 'a book
        with a red cover' and 'a vase of flowers'. What follows may be the next phrase.
    """
    chunks, _ = chunk(tokens, frozenset())
    chunks += [_STOP] * 6  # to look ahead into
    phrases = []
    place = 0
    while chunks[place] is not _STOP:
        current = chunks[place]
        entity = current.entity
        place += 1
        if entity is None or not _names_thing(current, entity):
            continue
        noun = entity.noun
        end = current.span[1]
        if current.words[-1] not in noun:  # 'the wine glass'
            noun = ()
        if _continues_noun(chunks[place]):  # 'the laptop charger'
            noun = ()
            end = chunks[place].span[1]
            place += 1
        phrase = _phrase(tokens, entity, noun, end)
        phrases.append((phrase, _with_complement(tokens, phrase, chunks[place:])))
    return phrases


def rewrite(tokens: Sequence[str], phrases: Sequence[Phrase]) -> tuple[str, ...]:
    """Put each of the `phrases`' words side by side in the `tokens`, to be read as one noun."""
    rewritten = list(tokens)
    for phrase in reversed(phrases):
        rewritten[slice(*phrase.span)] = [*phrase.other_words, *phrase.words]
    return tuple(rewritten)


def in_other_colours(phrase: str) -> list[str]:
    """Return a `phrase` that names one colour in each other basic colour, or else nothing."""
    words = phrase.split()
    chunks, _ = chunk(words, frozenset())
    claims = [claim for part in chunks if part.entity for claim in part.entity.claims]
    colours = [claim for claim in claims if claim.relation == "colour"]
    if len(colours) != 1 or colours[0].span[1] == len(words):  # an orange is no colour
        return []
    start, end = colours[0].span
    return [
        " ".join([*words[:start], colour, *words[end:]])
        for colour in lexicon.COLOURS
        if colour != colours[0].wording
    ]


def _names_thing(current: Chunk, entity: Entity) -> bool:
    if current.kind == "entity":
        return bool(entity.noun) and not entity.placeholder  # not 'something to sit on'
    has_article = bool(entity.determiner) or current.span[0] == 0
    return current.kind != "space" and has_article and current.words[-1] in _ALSO_NOUNS


def _continues_noun(following: Chunk) -> bool:
    if following.kind != "word" or len(following.words) != 1:
        return False
    [word] = following.words
    is_unknown = word not in lexicon.UNVERIFIABLE_WORDS.split()
    is_noun = is_unknown and word.isalpha() and not word.endswith(("ing", "ed", "ly"))
    return is_noun or word in _ALSO_NOUNS


def _phrase(tokens: Sequence[str], entity: Entity, noun: tuple[str, ...], end: int) -> Phrase:
    start = entity.span[0]
    first_word = start
    while first_word < end - 1 and tokens[first_word] in _OPENING_WORDS:
        first_word += 1
    graph_places = set(range(start, first_word))
    for claim in entity.claims:
        if claim.relation not in _VISIBLE_ATTRIBUTES and claim.span[1] < end:
            graph_places.update(range(*claim.span))
    words = [tokens[place] for place in range(start, end) if place not in graph_places]
    is_countable = entity.count > 1 or entity.determiner == "all"
    return Phrase(
        words=tuple(word for word in words if word.isalnum()),
        other_words=tuple(tokens[place] for place in sorted(graph_places)),
        span=(start, end),
        noun=noun,
        is_plain=not entity.modifiers,
        has_several=is_countable or singular(words[-1]) in KNOWN_NOUNS,
    )


def _with_complement(tokens: Sequence[str], phrase: Phrase, rest: list[Chunk]) -> Phrase | None:
    link, complement, *after = rest
    is_link = link.words in (("with",), ("of",))
    if not is_link or complement.entity is None or complement.entity.determiner in ("the", "this"):
        return None
    end = complement.span[1]
    words = [word for word in tokens[link.span[0] : end] if word.isalnum()]
    if after[0].kind == "relation" and after[1].kind == "it":  # 'with flowers on it'
        end = after[1].span[1]
    return phrase._replace(
        words=(*phrase.words, *words), span=(phrase.span[0], end), noun=(), has_several=False
    )
