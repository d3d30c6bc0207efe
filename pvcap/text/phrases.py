"""The first stage of parsing: from tokens to chunks, such as prepositions and noun phrases."""

from collections.abc import Iterator, Sequence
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
_BEFORE_A_SIDE = frozenset(["the", "your", "its", "far", "on", "to", "back", "top", "bottom"])
_UNVERIFIABLE = frozenset(lexicon.UNVERIFIABLE_WORDS.split())


@dataclass
class Chunk:
    """A word, a fixed phrase or a noun phrase."""

    kind: str
    """A key of `lexicon.FUNCTION_WORDS`, or a class such as 'relation', 'entity' or 'word'."""
    meaning: str
    """Its key in the lexicon's table, such as 'next' for 'beside'."""
    words: tuple[str, ...]
    """Its words, with misspellings corrected."""
    span: Span
    """Where it stands among the tokens."""
    entity: Entity | None = None
    """What a noun phrase refers to. With the kind 'attributes', it has no noun: 'the left'."""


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
        "": lexicon.FUNCTION_WORDS,
    }
    for kind, meanings in tables.items():
        for meaning, phrases in meanings.items():
            for phrase in phrases.split(","):
                table[tuple(phrase.split())] = (kind or meaning, meaning)
    table["stand",] = ("noun", "stand")
    return table


@cache
def _longest_phrases() -> dict[str, int]:
    """For each word, the length of the longest phrase that starts with it."""
    return {phrase[0]: len(phrase) for phrase in sorted(_phrase_table(), key=len)}


@cache
def _known_words() -> frozenset[str]:
    words = _UNVERIFIABLE.union(*_phrase_table())
    return frozenset(map(singular, words))


@cache
def _spellings() -> dict[str, str]:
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
        candidate = _spellings().get(spelling, "")
        is_swap = sorted(candidate) == sorted(word)
        if candidate and (len(candidate) != len(word) or is_swap):
            return candidate
    return word


def _match_phrases(words: tuple[str, ...], scene_nouns: Nouns) -> Iterator[Chunk]:
    """Take the longest known phrase at each place."""
    table = _phrase_table()
    scene_lengths = {noun[0]: len(noun) for noun in sorted(scene_nouns, key=len)}
    start = 0
    while start < len(words):
        first = words[start]
        longest = max(_longest_phrases().get(first, 1), scene_lengths.get(first, 1))
        for end in range(min(start + longest, len(words)), start, -1):
            phrase = words[start:end]
            if phrase in scene_nouns:
                kind = "noun"
                meaning = " ".join(phrase)
                if meaning in SPACES:  # this detector gives walls or floors a box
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
        if word == "right" and after.kind == "relation" and before.words[-1] not in _BEFORE_A_SIDE:
            if after.meaning == "next":
                after.words = (word, *after.words)
            continue  # 'right' means 'directly'
        if word == "light" and after.kind == "colour":
            phrase.kind = "attribute"
        elif word == "light" and (after.kind == "noun" or before.kind == "be"):
            if after.meaning not in ("switch", "fixture"):
                phrase.kind = "attribute"
        elif word == "stand" and starts_clause:
            phrase.kind = "stand"
        elif word == "can" and before.kind in ("you", "that", "it"):
            continue
        elif word == "one" and after.kind in ("noun", "attribute", "colour"):
            if after.kind == "noun" or before.kind in ("relation", "there"):
                phrase.kind = "determiner"
                phrase.meaning = "a"
        elif word == "of" and after.kind == "noun" and _is_measure(before):
            before.kind = "word"
            before.meaning = "piece"
            continue
        elif word in ("this", "these") and after.kind not in _NOUN_PHRASE_KINDS:
            phrase.kind = "it"
        elif word == "its" and after.kind in ("determiner", "relation"):
            kept.append(Chunk("it", "it", phrase.words, phrase.span))
            phrase.kind = "be"
        elif word == "that" and before.kind in ("relation", "of") and after.kind == "noun":
            phrase.kind = "determiner"
            phrase.meaning = "the"
        elif phrase.meaning in ("closest", "farthest") and after.kind == "determiner":
            phrase.kind = "relation"  # nearest the door
        elif phrase.meaning == "closest" and before.kind == after.kind == "noun":
            phrase.kind = "relation"  # the bag nearest window
        elif phrase.kind == "word" and before.kind == after.kind == "noun":
            if _may_be_noun(word) and not word.endswith(("ing", "ed", "s")):
                phrase.kind = "noun"  # seat cover dispenser
        elif word == "closet" and after.kind == "determiner" and before.kind != "determiner":
            phrase.kind = "relation"
            phrase.meaning = "closest"
        elif word in ("back to", "next") and before.kind == "determiner":
            phrase.kind = "word"
            phrase.meaning = word
        kept.append(phrase)
    return kept


def _is_measure(phrase: Chunk) -> bool:
    """Whether a word before 'of' only measures out a noun: 'a roll of', 'a bank of'."""
    return phrase.kind == "word" or phrase.meaning in ("roll", "box", "wall")


def _group_noun_phrases(phrases: list[Chunk]) -> Iterator[Chunk]:
    start = 0
    has_noun = False
    while start < len(phrases):
        first = phrases[start]
        if first.kind == "something" and not has_noun:
            end = _end_of_purpose(phrases, start)
            words = tuple(word for phrase in phrases[start:end] for word in phrase.words)
            span = (first.span[0], phrases[end - 1].span[1])
            entity = Entity(words, span, [span], "this", is_known=False)
            yield Chunk("entity", "", words, span, entity)
        elif first.kind in _NOUN_PHRASE_KINDS:
            end = _end_of_noun_phrase(phrases, start)
            noun_phrase = _noun_phrase(phrases[start:end], is_first=start == 0)
            has_noun |= noun_phrase.kind == "entity"
            yield noun_phrase
        else:
            end = start + 1
            yield first
        start = end


def _end_of_purpose(phrases: list[Chunk], start: int) -> int:
    """Where a phrase such as 'something to sit on' ends."""
    for end in range(start + 1, len(phrases)):
        following = phrases[end + 1].words if end + 1 < len(phrases) else ()
        if phrases[end].kind == "stop" or (phrases[end].kind == "relation" and "the" in following):
            return end
    return len(phrases)


def _end_of_noun_phrase(phrases: list[Chunk], start: int) -> int:
    has_head = False
    has_modifier = False
    for end in range(start, len(phrases)):
        phrase = phrases[end]
        following = phrases[end + 1].kind if end + 1 < len(phrases) else "stop"
        if has_head:
            previous = phrases[end - 1]
            ends_plural = singular(previous.words[-1]) != previous.words[-1]
            if phrase.kind != "noun" or previous.kind == "one" or ends_plural:
                return end
        elif phrase.kind in ("noun", "one"):
            has_head = True
        elif phrase.kind in ("and", "comma") and has_modifier:  # red and white
            is_place = phrases[end - 1].meaning in ("left", "right", "side", "corner", "middle")
            if following not in ("colour", "attribute", "word") or is_place:
                return end
            if following != "colour" and not _reaches_noun(phrases, end + 1):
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
    return word.isalpha() and word not in _UNVERIFIABLE


def _noun_phrase(phrases: list[Chunk], is_first: bool) -> Chunk:
    span = (phrases[0].span[0], phrases[-1].span[1])
    entity = Entity(span=span)
    nouns = [phrase for phrase in phrases if phrase.kind == "noun"]
    while len(nouns) > 1 and nouns[-1].meaning in SPACES - {"wall"}:  # the sink area
        nouns.pop()
    last = phrases[-1]
    is_headless = not nouns and last.kind != "one"
    if is_headless and (phrases[0].kind in ("determiner", "number") or is_first):
        words_only = [phrase for phrase in phrases if phrase.kind == "word"]
        nouns = [word for word in words_only if _may_be_noun(word.meaning)]
        entity.is_known = not nouns

    for phrase in phrases:
        if phrase.kind == "determiner" and entity.determiner in ("", "the", "a"):
            entity.determiner = phrase.meaning
        elif phrase.kind == "number":
            entity.count = int(phrase.meaning)
        elif phrase.kind == "colour":
            entity.claims.append(Claim("colour", (), phrase.meaning, phrase.span))
        elif phrase.kind == "attribute":
            entity.claims.append(Claim(phrase.meaning, (), " ".join(phrase.words), phrase.span))
        elif phrase.kind == "ordinal":
            entity.claims.append(Claim("ordinal", (), "", phrase.span, int(phrase.meaning)))
        elif phrase.kind == "word" and phrase not in nouns:
            entity.modifiers.append(phrase.meaning)

    if nouns:
        entity.noun = tuple(word for noun in nouns for word in noun.words)
        entity.noun_spans.append((nouns[0].span[0], nouns[-1].span[1]))
    elif last.kind == "one" and last.words[0] not in ("one", "ones"):
        entity.placeholder = singular(last.words[0])
    head = nouns[-1] if nouns else last
    is_named = bool(nouns) or last.kind == "one"
    entity.is_plural = is_named and singular(head.words[-1]) != head.words[-1]
    entity.is_plural |= entity.count > 1 or entity.determiner == "all"

    words = tuple(word for phrase in phrases for word in phrase.words)
    if nouns and head.meaning in SPACES:
        return Chunk(
            "space", "group" if head.meaning in GROUPS else head.meaning, words, span, entity
        )
    if is_named or entity.count or entity.determiner == "other":
        return Chunk("entity", "", words, span, entity)
    return Chunk("attributes" if entity.claims else "word", "", words, span, entity)
