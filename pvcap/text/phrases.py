"""The first stage of parsing: from tokens to chunks, such as prepositions and noun phrases."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache

from pvcap.text import lexicon
from pvcap.text.claims import Claim, Entity, Span
from pvcap.text.nouns import GROUPS, KNOWN_NOUNS, SPACES, singular

Nouns = frozenset[tuple[str, ...]]
"""Nouns, each as its words."""

_MIN_CORRECTED_LETTERS = 5
_MODIFIER_KINDS = frozenset(["attribute", "colour", "ordinal", "number", "word"])
_NOUN_PHRASE_KINDS = _MODIFIER_KINDS | {"determiner", "noun", "one"}
_WORDS_BEFORE_RIGHT_AS_A_SIDE = frozenset(
    ["the", "your", "its", "far", "on", "to", "back", "top", "bottom"]
)
# Common words, mostly adjectives and verbs, that are known but say nothing that boxes can show.
_KNOWN_NON_NOUNS = frozenset(lexicon.UNVERIFIABLE_WORDS.split())


@dataclass
class Chunk:
    """A word, a fixed phrase or a noun phrase."""

    kind: str
    """One of these:

    - 'noun', 'attribute', 'relation', 'colour', 'ordinal', 'number' or 'determiner'.
    - A key of `lexicon.FUNCTION_WORDS`, such as 'stop' for the end of a sentence, 'one' for a word
      that stands in for a noun, or 'stand' for the verb that gives a viewpoint.
    - 'word', for any other word.
    - For a noun phrase: 'entity' if it names an object, 'space' if it names a part of the room,
      and 'headless' if it has no noun, as in 'the left'.
    """
    meaning: str
    """Its key in the lexicon's table, such as 'next' for 'beside'."""
    words: tuple[str, ...]
    """Its words, with misspellings corrected."""
    span: Span
    """Where it stands among the tokens."""
    entity: Entity | None = None
    """What a noun phrase refers to."""


def chunk(tokens: Sequence[str], scene_nouns: Nouns) -> tuple[list[Chunk], list[str]]:
    """Split a sentence into chunks.

    Args:
        tokens: The sentence, in lower case.
        scene_nouns: Nouns to know beside those of the lexicon.

    Returns:
        The chunks, and the words that are outside the lexicon.
    """
    extra_words = {word for noun in scene_nouns for word in noun}
    unknown_words = []
    words = []
    for token in tokens:
        if token.isalpha() and singular(token) not in _known_words() and token not in extra_words:
            unknown_words.append(token)
            token = _corrected(token)
        words.append(token)
    phrases = _disambiguated(list(_match_phrases(tuple(words), scene_nouns)))
    return list(_group_noun_phrases(phrases)), unknown_words


@cache
def _phrase_table() -> dict[tuple[str, ...], tuple[str, str]]:
    """The kind and the meaning of each phrase."""
    table: dict[tuple[str, ...], tuple[str, str]] = {(",",): ("comma", "comma")}
    for noun in KNOWN_NOUNS | SPACES:
        *first_words, last = noun.split()
        plural = last[:-1] + "ves" if last.endswith("shelf") else last + "s"
        for form in (last, plural, last + "es"):
            if singular(form) == last or form == last:
                table[*first_words, form] = ("noun", noun)
    tables = {
        "attribute": lexicon.ATTRIBUTES,
        "relation": lexicon.RELATIONS,
        "colour": lexicon.COLOURS,
        "ordinal": lexicon.ORDINALS,
        "number": lexicon.NUMBERS,
        "determiner": lexicon.DETERMINERS,
        None: lexicon.FUNCTION_WORDS,  # a function word's kind is its meaning
    }
    for kind, meanings in tables.items():
        for meaning, phrases in meanings.items():
            for phrase in phrases.split(","):
                table[tuple(phrase.split())] = (kind or meaning, meaning)
    table[("stand",)] = ("noun", "stand")  # unless `_disambiguated` finds it to be the verb
    return table


@cache
def _max_length_by_first_word() -> dict[str, int]:
    """For each word, the length of the longest phrase that starts with it."""
    return _longest_by_first_word(_phrase_table())


def _longest_by_first_word(phrases: Iterable[tuple[str, ...]]) -> dict[str, int]:
    shortest_first = sorted(phrases, key=len)  # so that a longer phrase overwrites a shorter
    return {phrase[0]: len(phrase) for phrase in shortest_first}


@cache
def _known_words() -> frozenset[str]:
    words = _KNOWN_NON_NOUNS.union(*_phrase_table())
    return frozenset(map(singular, words))


@cache
def _word_by_spelling() -> dict[str, str]:
    """Each long word of the lexicon, under itself and under each form that lacks one letter."""
    spellings: dict[str, str] = {}
    for words, (kind, _) in sorted(_phrase_table().items()):
        word = words[0]
        if kind in ("noun", "relation", "attribute") and len(word) >= _MIN_CORRECTED_LETTERS:
            for spelling in _without_one_letter(word):
                spellings.setdefault(spelling, word)
            spellings[word] = word
    return spellings


def _without_one_letter(word: str) -> list[str]:
    return [word[:place] + word[place + 1 :] for place in range(1, len(word))]


def _corrected(word: str) -> str:
    """The lexicon's word that has one letter more, one less or two swapped; else `word`."""
    if len(word) < _MIN_CORRECTED_LETTERS:
        return word
    for spelling in (word, *_without_one_letter(word)):
        candidate = _word_by_spelling().get(spelling, "")
        is_swap = sorted(candidate) == sorted(word)
        if candidate and (len(candidate) != len(word) or is_swap):
            return candidate
    return word


def _match_phrases(words: tuple[str, ...], scene_nouns: Nouns) -> Iterator[Chunk]:
    """Take the longest known phrase at each place."""
    table = _phrase_table()
    max_noun_length_by_first_word = _longest_by_first_word(scene_nouns)
    start = 0
    while start < len(words):
        first = words[start]
        longest = max(
            _max_length_by_first_word().get(first, 1), max_noun_length_by_first_word.get(first, 1)
        )
        for end in range(min(start + longest, len(words)), start, -1):
            phrase = words[start:end]
            if phrase in scene_nouns:
                kind = "noun"
                meaning = " ".join(phrase)
                if meaning in SPACES:  # a wall or floor with a box is an object like any other
                    meaning = "object"
                break
            if phrase in table:
                kind, meaning = table[phrase]
                break
        else:
            kind = "word"
            meaning = first
        if kind != "filler":
            yield Chunk(kind, meaning, words[start:end], (start, end))
        start = end


def _disambiguated(phrases: list[Chunk]) -> list[Chunk]:
    """Settle the words that have several meanings, by their neighbours."""
    edge = Chunk("stop", "stop", (".",), (0, 0))
    padded = [edge, *phrases, edge]
    kept = []
    for before, phrase, after in zip(padded, phrases, padded[2:], strict=False):
        word = " ".join(phrase.words)
        starts_clause = before.kind in ("stop", "comma", "you", "if", "and")
        if (
            word == "right"
            and after.kind == "relation"
            and before.words[-1] not in _WORDS_BEFORE_RIGHT_AS_A_SIDE
        ):
            if after.meaning == "next":
                after.words = (word, *after.words)
            continue  # 'right' means 'directly'
        if word == "light" and after.kind == "colour":
            phrase.kind = "attribute"  # light blue
        elif word == "light" and (after.kind == "noun" or before.kind == "be"):
            if after.meaning not in ("switch", "fixture"):
                phrase.kind = "attribute"  # a light chair
        elif word == "stand" and starts_clause:
            phrase.kind = "stand"  # stand by the door
        elif word == "can" and before.kind in ("you", "that", "it"):
            continue  # you can see
        elif word == "one" and after.kind in ("noun", "attribute", "colour"):
            if after.kind == "noun" or before.kind in ("relation", "there"):
                phrase.kind = "determiner"
                phrase.meaning = "a"  # next to one chair
        elif word == "of" and after.kind == "noun" and _is_measure(before):
            before.kind = "word"
            before.meaning = "piece"  # a roll of paper is a piece of it
            continue
        elif word in ("this", "these") and after.kind not in _NOUN_PHRASE_KINDS:
            phrase.kind = "it"  # this is a chair
        elif word == "its" and after.kind in ("determiner", "relation"):
            kept.append(Chunk("it", "it", phrase.words, phrase.span))
            phrase.kind = "be"  # 'its' typed for "it's"
        elif word == "that" and before.kind in ("relation", "of") and after.kind == "noun":
            phrase.kind = "determiner"
            phrase.meaning = "the"  # next to that table
        elif phrase.meaning in ("closest", "farthest") and after.kind == "determiner":
            phrase.kind = "relation"  # nearest the door
        elif phrase.meaning == "closest" and before.kind == after.kind == "noun":
            phrase.kind = "relation"  # the bag nearest window
        elif phrase.kind == "word" and before.kind == after.kind == "noun":
            if _may_be_noun(word) and not word.endswith(("ing", "ed", "s")):
                phrase.kind = "noun"  # seat cover dispenser
        elif word == "closet" and after.kind == "determiner" and before.kind != "determiner":
            phrase.kind = "relation"
            phrase.meaning = "closest"  # a typo, in 'the chair closet the door'
        elif word in ("back to", "next") and before.kind == "determiner":
            phrase.kind = "word"
            phrase.meaning = word  # the next chair
        kept.append(phrase)
    return kept


def _is_measure(phrase: Chunk) -> bool:
    """Whether a word before 'of' only measures out a noun: 'a roll of', 'a wall of'.

    Any word outside the lexicon, as in 'a bank of', is taken to do so.
    """
    return phrase.kind == "word" or phrase.meaning in ("roll", "box", "wall")


def _group_noun_phrases(phrases: list[Chunk]) -> Iterator[Chunk]:
    start = 0
    has_seen_entity = False
    while start < len(phrases):
        first = phrases[start]
        if first.kind == "something" and not has_seen_entity:
            end = _end_of_purpose(phrases, start)
            words = tuple(word for phrase in phrases[start:end] for word in phrase.words)
            span = (first.span[0], phrases[end - 1].span[1])
            entity = Entity(words, span, noun_spans=[span], placeholder="this", is_known=False)
            yield Chunk("entity", "", words, span, entity)
        elif first.kind in _NOUN_PHRASE_KINDS:
            end = _end_of_noun_phrase(phrases, start)
            noun_phrase = _noun_phrase(phrases[start:end], starts_sentence=start == 0)
            has_seen_entity |= noun_phrase.kind == "entity"
            yield noun_phrase
        else:
            end = start + 1
            yield first
        start = end


def _end_of_purpose(phrases: list[Chunk], start: int) -> int:
    """Where a phrase such as 'something to sit on' ends."""
    for end in range(start + 1, len(phrases)):
        next_words = phrases[end + 1].words if end + 1 < len(phrases) else ()
        starts_location = phrases[end].kind == "relation" and "the" in next_words
        if phrases[end].kind == "stop" or starts_location:
            return end
    return len(phrases)


def _end_of_noun_phrase(phrases: list[Chunk], start: int) -> int:
    has_head = False
    has_modifier = False
    for end in range(start, len(phrases)):
        phrase = phrases[end]
        next_kind = phrases[end + 1].kind if end + 1 < len(phrases) else "stop"
        if has_head:
            previous = phrases[end - 1]
            ends_plural = singular(previous.words[-1]) != previous.words[-1]
            if phrase.kind != "noun" or previous.kind == "one" or ends_plural:
                return end
        elif phrase.kind in ("noun", "one"):
            has_head = True
        elif phrase.kind in ("and", "comma") and has_modifier:  # red and white
            is_place = phrases[end - 1].meaning in ("left", "right", "side", "corner", "middle")
            if next_kind not in ("colour", "attribute", "word") or is_place:
                return end
            if next_kind != "colour" and not _reaches_noun(phrases, end + 1):
                return end
        elif phrase.kind == "determiner":
            if has_modifier and phrase.meaning in ("the", "a"):
                return end
        elif phrase.kind in _MODIFIER_KINDS:
            has_modifier = True
        else:
            return end
    return len(phrases)


def _reaches_noun(phrases: list[Chunk], start: int) -> bool:
    for phrase in phrases[start:]:
        if phrase.kind not in _MODIFIER_KINDS and phrase.kind != "comma":
            return phrase.kind == "noun"
    return False


def _may_be_noun(word: str) -> bool:
    return word.isalpha() and word not in _KNOWN_NON_NOUNS


def _noun_phrase(phrases: list[Chunk], starts_sentence: bool) -> Chunk:
    span = (phrases[0].span[0], phrases[-1].span[1])
    entity = Entity(span=span)
    nouns = [phrase for phrase in phrases if phrase.kind == "noun"]
    while len(nouns) > 1 and nouns[-1].meaning in SPACES - {"wall"}:  # the sink area
        nouns.pop()
    last = phrases[-1]
    is_headless = not nouns and last.kind != "one"
    if is_headless and (phrases[0].kind in ("determiner", "number") or starts_sentence):
        other_words = [phrase for phrase in phrases if phrase.kind == "word"]
        guessed_nouns = [phrase for phrase in other_words if _may_be_noun(phrase.meaning)]
        entity.is_known = not guessed_nouns
        nouns = guessed_nouns

    for phrase in phrases:
        if phrase.kind == "determiner" and entity.determiner in ("", "the", "a"):
            entity.determiner = phrase.meaning
        elif phrase.kind == "number":
            entity.count = int(phrase.meaning)
        elif phrase.kind == "colour":
            entity.claims.append(Claim("colour", wording=phrase.meaning, span=phrase.span))
        elif phrase.kind == "attribute":
            wording = " ".join(phrase.words)
            entity.claims.append(Claim(phrase.meaning, wording=wording, span=phrase.span))
        elif phrase.kind == "ordinal":
            entity.claims.append(Claim("ordinal", span=phrase.span, rank=int(phrase.meaning)))
        elif phrase.kind == "word" and phrase not in nouns:
            entity.modifiers.append(phrase.meaning)

    if nouns:
        entity.noun = tuple(word for noun in nouns for word in noun.words)
        entity.noun_spans.append((nouns[0].span[0], nouns[-1].span[1]))
    elif last.kind == "one" and last.words[0] not in ("one", "ones"):
        entity.placeholder = singular(last.words[0])
    head = nouns[-1] if nouns else last
    has_head = bool(nouns) or last.kind == "one"
    entity.is_plural = has_head and singular(head.words[-1]) != head.words[-1]
    entity.is_plural |= entity.count > 1 or entity.determiner == "all"

    words = tuple(word for phrase in phrases for word in phrase.words)
    if nouns and head.meaning in SPACES:
        return Chunk(
            "space", "group" if head.meaning in GROUPS else head.meaning, words, span, entity
        )
    if has_head or entity.count or entity.determiner == "other":
        return Chunk("entity", "", words, span, entity)
    return Chunk("headless" if entity.claims else "word", "", words, span, entity)
