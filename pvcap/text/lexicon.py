"""The words and phrases that the parser knows, apart from nouns.

Each table maps a meaning to its phrases, which commas separate.
"""

RELATIONS = {
    "closest": """closest to, nearest to, closer to, nearer to, closest from, closes to, closet to,
        closest too, closest by, closed to, most close to, nearest from""",
    "farthest": """farthest from, furthest from, farther from, further from, farthest away from,
        furthest away from, farther away from, further away from, farthest to, furthest to, most
        distant from""",
    "far": "far from, far away from, away from, apart from",
    "between": "between, in between, inbetween, flanked by",
    "above": "above, over, overtop, over top of, higher than",
    "under": "under, underneath, below, beneath, lower than",
    "on": "on, onto, upon, atop, on top of, ontop of, on the top of, ontop, on to",
    "supports": "supporting, supports, holding, holds",
    "in": "in, inside, inside of, into, within, in to, set in, built into",
    "at": "at, up to",
    "next": """next to, beside, besides, adjacent to, adjacent, against, up against, touching,
        touches, along, alongside, along side, attached to, connected to, adjoining, next too,
        covering, covers, next""",
    "near": """near, nearby, near to, near by, close to, close by, by, toward, towards, north of,
        south of, east of, west of""",
    "around": "around, surrounding",
    "facing": "faces, pointing at, pointed at, points to, pointing to, pointing towards",
    "averted": """facing away from, faces away from, back to, back towards, back facing, turned away
        from, back is to, back turned to""",
    "across": """across from, across, opposite, opposite of, opposite to, opposite from, across the
        room from, opposite side of, other side of, opposite end of, other end of, opposite wall of,
        opposite wall from, opposite side of the room from, diagonal from""",
    "front": "in front of, infront of, in front, infront, before",
    "behind": "behind, in back of",
    "with": """with, has, have, having, contains, containing, surrounded by, covered in, covered by,
        covered with, full of, filled with, where""",
}
"""Prepositions and verbs that relate one object to another."""

ATTRIBUTES = {
    "large": """large, big, huge, larger, largest, bigger, biggest, giant, double, main, handicap,
        handicapped, disabled""",
    "small": "small, little, mini, tiny, smaller, smallest",
    "tall": "tall, taller, tallest, vertical, vertically, upright",
    "short": "short, shorter, shortest",
    "long": "long, longer, longest, wide, wider, widest, horizontal, horizontally",
    "narrow": "narrow, narrower, skinny, skinnier, thin, thinner, slim, narrowest",
    "square": "square, round, circular, circle",
    "oblong": "rectangular, rectangle, oval, oblong",
    "top": "top, upper, higher, highest, topmost, overhead, high, uppermost",
    "hung": "hanging, hung, mounted, hangs",
    "bottom": "bottom, lower, lowest, low, bottommost",
    "middle": "middle, center, centre, central, centered, mid, inner",
    "end": "end, last, outer, outermost, ends, head, foot, edge",
    "corner": "corner, corners",
    "side": "side, sides, half, part",
    "left": "left, leftmost, lefthand",
    "right": "right, rightmost, righthand",
    "front": "front, foremost, frontmost, forward",
    "behind": "back, rear, backmost",
    "closest": "closest, nearest, closer, nearer",
    "farthest": "farthest, furthest, farther, further, far",
    "alone": """alone, by itself, lone, isolated, single, on its own, solo, separate, lonely, by
        themselves, solitary""",
    "empty": "empty, bare, clean, clear",
    "cluttered": "cluttered, messy",
    "dark": "dark, darker, darkest",
    "light": "lighter, lightest, bright, brighter, pale",
    "open": "open, opened, ajar",
    "closed": "closed, shut",
}
"""Words that say something of one object."""

COLOURS = {
    "black": "black",
    "gray": "gray, grey, silver, grayish, greyish, charcoal",
    "white": "white, whitish, off white",
    "brown": "brown, brownish, bronze",
    "beige": "beige, tan, cream, ivory",
    "red": "red, reddish, maroon, burgundy",
    "orange": "orange",
    "yellow": "yellow, gold, golden, yellowish",
    "green": "green, greenish, olive, lime",
    "blue": "blue, navy, teal, turquoise, bluish, blueish, aqua",
    "purple": "purple, violet, lavender",
    "pink": "pink, pinkish",
}
"""Words for each basic colour."""

ORDINALS = {
    "0": "first, 1st",
    "1": "second, 2nd",
    "2": "third, 3rd",
    "3": "fourth, 4th",
    "4": "fifth, 5th",
    "5": "sixth, 6th",
}
"""Words for each rank, counted from 0."""

NUMBERS = {
    "2": "two, 2, both",
    "3": "three, 3",
    "4": "four, 4",
    "5": "five, 5",
    "6": "six, 6",
    "7": "seven, eight, nine, ten, several, many, multiple",
}
"""Words for each count. The last stands for any larger one."""

DETERMINERS = {
    "the": "the, your, my, his, her",
    "a": "a, an, some, any",
    "all": "all, all the, all of the, every, each",
    "this": "this, these, correct, target, desired",
    "other": "other, another, others, similar, identical, matching",
}
"""Words that open a noun phrase."""

FUNCTION_WORDS = {
    "stop": ". , ; , ! , ?",
    "and": "and, but, &, or, then",
    "be": "is, are, 's, be, was, were, am, 're, sits, sets, stands, rests, lies",
    "that": "that, which, thats, who, that is, which is, that are, which are, that 's",
    "there": "there is, there are, there 's, theres, there",
    "it": "it, they, them, i am",
    "its": "its, their",
    "one": "one, ones, object, objects, item, items, option, thing, things, choice, stuff",
    "of": "of, out of, among, amongst",
    "from": "from, to, away",
    "not": "not, n't, isnt, doesnt, never, neither, nor, instead of, rather than",
    "without": "without, with no, has no, have no, no",
    "nothing": "nothing, anything",
    "than": "than, like, same as, compared to",
    "choose": """choose, select, find, pick, click, chose, locate, look for, looking for, want,
        need, show me, where is, where are, click on, seek""",
    "if": "if, when, while, as, imagine, once, assuming, whilst",
    "you": "you, i, we, yourself, me, us, viewer",
    "look": """facing, face, looking at, look at, looking, look, looking towards, look towards,
        looking toward, look toward, looking into, look into, looking in, staring at, viewing,
        looking out, facing towards, facing toward, faced, looking down at, view, using,
        watching""",
    "stand": "standing, stand, stood, sitting, sit, sat, seated, lying, laying, lay",
    "enter": """enter, entering, walk in, walking in, walk into, walking into, come in, coming in,
        walked in, walk in through, walk through, walking through, entered, come into, coming
        into""",
    "back_to": "your back to, your back against, your back is to, your back towards",
    "something": """something, somewhere, someplace, a place to, a place for, a thing to, a thing
        for, where can, where do, what can, where to, what do""",
    "filler": """-, ', ", (, ), :, /, very, most, directly, immediately, immediate, just, also,
        located, placed, positioned, situated, resting, found, please, hand, does, do, will, would,
        should, can be, slightly, color, colour, colored, coloured, in color, in colour, in shape,
        in size, shaped, sized, size, all the way, to right, to left, turn, head on, a bit, kind of,
        exactly, can also, can see, more, so, straight, direct, being, currently""",
}
"""Words that give a sentence its structure. Each meaning is a kind of chunk."""

UNVERIFIABLE_WORDS = """wooden wood metal metallic leather plastic glass fabric steel cardboard
    pushed pulled tucked stacked folded turned leaning lined aligned tilted parallel perpendicular
    flat curved striped colorful framed padded cushioned arms arm legs leg wheels lid only same
    different together off up down out for way almost partially going nice standing made medium
    piece unit used full panel knob looks appears through outside see north south east west"""
"""Common words that boxes cannot bear out. They are not taken for nouns or for misspellings."""
