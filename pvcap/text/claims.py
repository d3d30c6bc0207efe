"""What a sentence says of its subject's place, as far as that can be told from its words."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from pvcap.text.nouns import callings, noun_at


def _any_of(patterns: dict[str, str]) -> str:
    return "|".join(rf"\b(?P<{name}>{pattern})\b" for name, pattern in patterns.items())


_RELATIONS = _any_of(
    {
        "farthest": r"f[au]r?the(st|r)( away)? from",
        "closest": r"(closest|nearest|closer|nearer)( to)?",
        "between": r"between|inbetween",
        "left": r"left( hand)?( side)? (of|to)",
        "right": r"right( hand)?( side)? (of|to)",
        "end": r"(head|end|corner|foot) of",
        "above": r"above|over",
        "under": r"under|underneath|below|beneath",
        "on": r"(on )?top of|atop|(on|upon)(?! (\w+ ){0,2}(left|right|side|end|wall|floor|front))",
        "beside": r"next to|besides?|adjacent( to)?|against|at|in|into|inside|touching|attached to",
        "facing": r"facing|faces|across( from)?|opposite( of| to)?",
        "front": r"front of",
        "behind": r"behind",
        "near": r"near(by)?|close to|by|around|(side|edge) of|with|has|cover(s|ing)",
    }
)
_RELATION = re.compile(_RELATIONS)
_OF_IT = rf"(?:{_RELATIONS}) (?:of )?(?:it|this|them|that)\b|"
_OF_IT += r"\b(its|to the|it 's) (?P<side>left|right)\b(?! (of|side|hand))"
_AFTER, _BEFORE = re.compile(rf"^(?:\w+ ){{0,5}}?(?:{_OF_IT})"), re.compile(_OF_IT)
_INVERSE = {"on": "under", "above": "under", "under": "above", "left": "right", "right": "left"}
_INVERSE |= {"beside": "beside", "facing": "facing"}
_OUTERMOST = (
    r"{side} ?(- )?most|(far|f[au]rthest)( to the)? {side}|one on the {side}|{side} one|"
    r"(on|to) the {side}(?! \w)"
)
_PLACES = re.compile(
    _any_of(
        {
            "corner": r"(in|at|on|near|towards?|closest to) (the|a) "
            r"(\w+ ){0,2}corner(?! of(?! \w+ \w*room))",
            "middle": r"(middle|center|centre) of (the|a) \w*room|away from the walls",
            "wall": r"(against|on|along|by|at|to) (the|a) (\w+ ){0,2}wall",
            "upper": r"upper|highe(r|st)|topmost|(the|a) top(?! (of|left|right|is|has))",
            "lower": r"lowe(r|st)|(the|a) bottom(?! (of|left|right|is|has))",
            "large": r"large(r|st)?|big(ger|gest)?|taller|tallest|wider|widest|long(er|est)?",
            "small": r"small(er|est)?|little|mini|shorter|shortest",
            "inner": r"the (middle|center) one|(middle|center) of (the )?(\w+ )?(row|three)",
            "floor": r"on the (floor|ground)",
            "leftmost": _OUTERMOST.format(side="left"),
            "rightmost": _OUTERMOST.format(side="right"),
        }
    )
)
_NUMBERS = "first", "second", "third", "fourth", "fifth"
_COUNTED = re.compile(rf"\b({'|'.join(_NUMBERS)}) (\w+ ){{0,3}}(from|on) the (left|right)\b")
_DOUBT = re.compile(
    r"\b(not|n't|no|without|away|far from|looking|like|than|if|when|enter\w*|walk\w*|past|same|"
    r"match\w*|parallel|perpendicular|you|second|third|fourth|fifth|2nd|3rd|4th)\b"
)
_DENIAL = re.compile(
    r"\b(not|n't|no|without|away|far|like|than|same|match\w*|enter\w*|walk\w*|you)\b"
)
_VIEWPOINT = re.compile(
    r"^(when|if|while|as you|facing|face|looking|standing|from|imagine|with your)\b"
    r".*?( ,|$|(?= (it (is|'s|will|would)|its|this|choose|select|pick)\b))"
)
_SUPERLATIVE = re.compile(r"\b(closest|nearest|f[au]rthest) ((?:\w+ ){0,2}?\w+) (from|to)\b")
_OTHER = re.compile(r"\b(another|other|similar|identical|two|three|four|a)\b( \w+){0,3}$")
_PARTS = frozenset(["drawer", "door", "seat", "screen", "frame", "shelf", "rack", "cushion", "bar"])


class Claim(NamedTuple):
    relation: str
    nouns: tuple[str, ...] = ()
    """What it relates the subject to: none for a place in the room, and two for `between`."""
    rank: int = 0
    """For `leftmost` and `rightmost`: how many of its kind lie farther out."""


class Reading(NamedTuple):
    subject: str | None
    claims: tuple[Claim, ...]


class _Mention(NamedTuple):
    noun: str
    before: str
    """The words since the last noun."""
    after: str
    """Those until the next."""


@lru_cache(4096)
def read(tokens: tuple[str, ...]) -> Reading:
    subject, claims = None, list[Claim]()
    for number, sentence in enumerate(re.split(r" ?[.;!?] ?", " ".join(tokens))):
        sentence = _VIEWPOINT.sub("", _SUPERLATIVE.sub(r"\2 \1 \3", sentence))
        mentions = list(_mentions(sentence.split()))
        start = mentions[0].before if mentions else sentence
        leads = bool(mentions) and not _RELATION.search(start)
        if leads and number == 0 and not _DOUBT.search(start):
            subject = mentions[0].noun
        named = leads and (number == 0 or _is_subject(mentions[0], subject))
        if named or not leads:
            claims += _places(f"{start} {mentions[0].after}" if named else start)
            for _, _, after in mentions[leads:]:
                joined = re.match("(and|,) ", after)
                claims += [own for own in _places(after) if joined or own.relation == "corner"]
        claims += _relations(mentions, leads, named or not leads, subject)
    return Reading(subject, tuple(dict.fromkeys(claims)))


def around_neighbour(tokens: tuple[str, ...]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The words before the one neighbour that it names, and those after. Else both are empty.

    A neighbour with an adjective does not count, since another would not fit that.
    """
    nouns = [noun for claim in read(tokens).claims for noun in claim.nouns]
    for noun, start, end in _spans(tokens)[::-1] if len(nouns) == 1 else ():
        start -= tokens[start - 1 : start] == ("other",)
        if noun == nouns[0] and tokens[start - 1 : start] in (("the",), ("a",)):
            return tokens[:start], tokens[end:]
    return (), ()


def _spans(words: Sequence[str]) -> list[tuple[str, int, int]]:
    spans, start = [], 0
    while start < len(words):
        noun, end = noun_at(words, start)
        if noun and (noun != "light" or [*words[end : end + 1]] in ([], ["is"], ["on"])):
            spans.append((noun, start, end))
        start = max(end, start + 1)
    return spans


def _mentions(words: Sequence[str]) -> Iterator[_Mention]:
    spans = _spans(words)
    ends, starts = [0, *(span[2] for span in spans)], [*(span[1] for span in spans), len(words)]
    for k, (noun, start, end) in enumerate(spans):
        yield _Mention(noun, " ".join(words[ends[k] : start]), " ".join(words[end : starts[k + 1]]))


def _is_subject(mention: _Mention, subject: str | None) -> bool:
    """'The chair' is, and 'another chair' is not. After 'it is', 'a chair' is too."""
    same = subject is None or mention.noun in callings(subject)
    if re.match(r"(it|this) (is|'s)\b", mention.before) and not _RELATION.search(mention.before):
        return True
    return same and not _OTHER.search(mention.before)


def _places(words: str) -> Iterator[Claim]:
    if counted := _COUNTED.search(words):
        yield Claim(f"{counted[4]}most", rank=_NUMBERS.index(counted[1]))
    elif not _DOUBT.search(words.replace("away from the walls", "")):
        yield from (Claim(str(found.lastgroup)) for found in _PLACES.finditer(words))


def _relations(
    mentions: list[_Mention], leads: bool, ours: bool, subject: str | None
) -> Iterator[Claim]:
    """`leads`: the sentence starts with a noun. `ours`: it is about the subject.

    In 'on a desk by the door', the door may be by either, so it is only `around` the subject.
    """
    relation, direct = None, ours
    for k, mention in enumerate(mentions):
        noun, before, after = mention
        if k == 0 and leads and ours:
            continue
        if back := _AFTER.search(after) or (k == 0 and _BEFORE.search(before)):
            # As in 'a lamp on it', unless 'it' is the last neighbour.
            neighbours = relation and re.match("with|that|which", before)
            if not (neighbours or _DOUBT.search(f"{before} {back[0]}")):
                yield Claim(_INVERSE.get(back["side"] or str(back.lastgroup), "near"), (noun,))
            relation = None
            continue
        found = [str(match.lastgroup) for match in _RELATION.finditer(before)]
        joined = re.match(r"(,|and)\b|,", before) is not None
        direct = ours and (k == leads or (joined and direct))
        if _DOUBT.search(before.replace("away from", "from") if "farthest" in found else before):
            if not _DENIAL.search(before) and noun != subject:
                yield Claim("around", (noun,))
            relation, ours = None, False
            continue
        if relation == "between" and joined and not found and direct:
            yield Claim("between", (mentions[k - 1].noun, noun))
        relation = found[-1] if found else relation if joined else None
        if subject and _is_subject(mention, subject) and re.search(r"\b(the|this)\b", before):
            if relation and not ours and k == 1:  # 'a lamp is on the desk', of the desk
                yield Claim(_INVERSE.get(relation, "near"), (mentions[0].noun,))
            if relation not in ("left", "right") or not direct:
                continue
        if relation == "on" and noun in ("bar", "rod", "rack", "rail", "rug", "mat", "door"):
            relation = "beside"  # it hangs, or stands no higher
        if noun in _PARTS and (not found or re.search(r"\b(with|has|have)\b", before)):
            continue
        if relation and (direct or (ours and relation in ("closest", "left", "right", "beside"))):
            yield Claim("near" if relation == "between" else relation, (noun,))
        elif relation not in ("farthest", "facing"):
            yield Claim("around", (noun,))
