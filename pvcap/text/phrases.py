"""A description, cut into the phrases that matter to where a thing is."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from pvcap.text.nouns import noun_at

_SIDE = r"{0}( -)?( hand)?( (side|end|half|edge))? (of|to)|{0}( hand)? side(?= (the|a) )"
RELATIONS = {
    "farthest": r"(f[au]r?the(st|r)( \w+)?|far)( away)? (from|to(?! the (left|right)))|"
    r"away from(?= the wall)",
    "closest": r"(closest|nearest|closer|nearer)( to| from)?|closet to(?! the (left|right))",
    "between": r"(in ?)?between",
    "left": _SIDE.format("left"),
    "right": _SIDE.format("right"),
    "corner": r"corners?( of)?",
    "middle": r"(middle|center|centre)( (area|part))? of",
    "end": r"(head|ends?|foot|short side) of",
    "above": r"above|over(top)?",
    "under": r"under(neath)?|below|beneath",
    "on": r"on ?top( of)?|top of|atop|on(to)?|upon",
    "beside": r"next to|besides?|adjacent( to)?|against|at|in(to|side)?|touching|along( ?side)?|"
    r"(attached|connected|up|in|adjoining) to|cover(s|ing)",
    "facing": r"facing|faces|towards?",
    "across": r"(across|opposite)( side| end)?( from| of| to)?",
    "front": r"(in ?)?front of|in ?front",
    "behind": r"behind",
    "near": r"near(by)?( to)?|close (to|by)|by|around|surround(ing|s)|(sides?|edge|back) of",
    "with": r"with|has|have|having|contain(s|ing)|hold(s|ing)",
}
_KINDS = {  # of two that match, the first counts
    "stop": r"[.;!?]",
    "idiom": r"(?<=stove )top|(?<=table )top|(?<=counter )top|in (colou?r|shape|size)|"
    r"made (out )?(of|from|with)|left to right|right to left|(picture|photo) (shows|contains)|"
    r"right(?= (next|beside|above|under|below|behind|in|by|against|up|between|across|near|at) )",
    "aside": r"when|if|while|as (you|one)|imagine|with your|from (the|your|this) (view|persp)\w*|"
    r"(up)?on entering|looking(?! for)|"
    r"standing(?= (at|in|with|facing) [^.]{0,200} (facing|looking|,))",
    "not": r"not|n't|no|without|nothing|away(?! from the wall)|like|than|same as|match\w*|"
    r"parallel|perpendicular",
    "its": r"(to|on|at) (its|it 's|their) (\w+ )?(left|right)( hand)?( side)?",
    **RELATIONS,
    "there": r"there( (is|are|'s))?|theres",
    "it": r"it|its(?! (back|front|top|side|leg|seat)s? )|they|them|this one|"
    r"(this|these)(?= (is|are|'s|has|[.,]) )|(the|this) (object|item)",
    "is": r"is|are|'s|be|sits|sets|stands|hangs|rests|lies",
    "that": r"(that|which)( is| are| 's)?|thats",
    "and": r"and|,|but|&",
    "from": r"from|to|(north|south)?(north|south|east|west) of",
}
_PHRASE = re.compile("|".join(f"(?P<{kind}>(?:{form}) )" for kind, form in _KINDS.items()))
_ARTICLES = "the", "a", "an", "another"
_PLACES = "left", "right", "side", "one", "middle", "center", "end", "top"


class Phrase(NamedTuple):
    kind: str
    """One of those above, a `noun`, or other `words`."""
    words: tuple[str, ...]
    """A noun's begin with all that lead up to it."""
    end: int
    """Its place among the tokens."""
    noun: str = ""


def sentences(tokens: tuple[str, ...]) -> Iterator[list[Phrase]]:
    """Each ends with a `stop`."""
    sentence = []
    for phrase in _phrases((*tokens, ".")):
        if phrase.kind != "idiom":
            sentence.append(phrase)
        if phrase.kind == "stop":
            yield list(_without_asides(sentence))
            sentence = []


def _phrases(tokens: tuple[str, ...]) -> Iterator[Phrase]:
    text, start, at, place = " ".join(tokens) + " ", 0, 0, 0
    while at < len(tokens):
        found, (noun, end) = _PHRASE.match(text, place), noun_at(tokens, at)
        if found and found.lastgroup == "and" and at - start > 1 and tokens[start] in _ARTICLES:
            closes = tokens[at - 1] in _PLACES or tokens[at + 1] in _ARTICLES
            found = found if closes or _PHRASE.match(text, found.end()) else None  # red and white
        if found and end - at < 2:
            if start < at:
                yield Phrase("words", tokens[start:at], at)
            start = end = at + found[0].count(" ")
            yield Phrase(str(found.lastgroup), tokens[at:end], end)
        elif noun:
            yield Phrase("noun", tokens[start:end], end, noun)
            start = end
        else:
            end = at + 1
        place, at = place + sum(len(word) + 1 for word in tokens[at:end]), end


def _without_asides(sentence: list[Phrase]) -> Iterator[Phrase]:
    """Such as 'when you face the window', which lasts until a comma or the main clause."""
    aside = sentence[0].kind == "facing" or sentence[0].words[0] in ("from", "stand")
    aside = aside and any(own.words == (",",) or own.kind == "is" for own in sentence)
    aside |= sentence[0].words[0] == "face"
    for k, phrase in enumerate(sentence):
        after = sentence[min(k + 1, len(sentence) - 1)]
        if phrase.kind == "aside":
            aside = True
        elif (
            phrase.kind in ("stop", "there")
            or phrase.words == (",",)
            or (phrase.kind == "it" and (after.kind == "is" or {"would", "will"} & {*after.words}))
            or (phrase.kind == "is" and sentence[k - 1].words[-1] != "you")
        ):
            aside = False
        if not aside:
            yield phrase
