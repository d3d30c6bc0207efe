"""The name of each label id in the public datasets."""

NYU40 = (
    *("unannotated", "wall", "floor", "cabinet", "bed", "chair", "sofa", "table", "door"),
    *("window", "bookshelf", "picture", "counter", "blinds", "desk", "shelves", "curtain"),
    *("dresser", "pillow", "mirror", "floor mat", "clothes", "ceiling", "books", "refrigerator"),
    *("television", "paper", "towel", "shower curtain", "box", "whiteboard", "person"),
    *("night stand", "toilet", "sink", "lamp", "bathtub", "bag", "otherstructure"),
    *("otherfurniture", "otherprop"),
)
"""NYU Depth v2's 40 labels, which ScanNet uses. They count from 1, and 0 is for no label."""

SCANNET20 = (
    *("wall", "floor", "cabinet", "bed", "chair", "sofa", "table", "door", "window", "bookshelf"),
    *("picture", "counter", "desk", "curtain", "refrigerator", "shower curtain", "toilet", "sink"),
    *("bathtub", "otherfurniture"),
)
"""The part of NYU40 that ScanNet's segmentation benchmark scores."""

S3DIS = (
    *("ceiling", "floor", "wall", "beam", "column", "window", "door", "table", "chair", "sofa"),
    *("bookcase", "board", "clutter"),
)
"""The 13 labels of the Stanford indoor dataset, S3DIS."""

_SCANNET200_TEXT = """
wall, chair, floor, table, door, couch, cabinet, shelf, desk, office chair, bed, pillow, sink,
picture, window, toilet, bookshelf, monitor, curtain, book, armchair, coffee table, box,
refrigerator, lamp, kitchen cabinet, towel, clothes, tv, nightstand, counter, dresser, stool,
cushion, plant, ceiling, bathtub, end table, dining table, keyboard, bag, backpack,
toilet paper, printer, tv stand, whiteboard, blanket, shower curtain, trash can, closet, stairs,
microwave, stove, shoe, computer tower, bottle, bin, ottoman, bench, board, washing machine,
mirror, copier, basket, sofa chair, file cabinet, fan, laptop, shower, paper, person,
paper towel dispenser, oven, blinds, rack, plate, blackboard, piano, suitcase, rail, radiator,
recycling bin, container, wardrobe, soap dispenser, telephone, bucket, clock, stand, light,
laundry basket, pipe, clothes dryer, guitar, toilet paper holder, seat, speaker, column,
bicycle, ladder, bathroom stall, shower wall, cup, jacket, storage bin, coffee maker,
dishwasher, paper towel roll, machine, mat, windowsill, bar, toaster, bulletin board,
ironing board, fireplace, soap dish, kitchen counter, doorframe, toilet paper dispenser,
mini fridge, fire extinguisher, ball, hat, shower curtain rod, water cooler, paper cutter, tray,
shower door, pillar, ledge, toaster oven, mouse, toilet seat cover dispenser, furniture, cart,
storage container, scale, tissue box, light switch, crate, power outlet, decoration, sign,
projector, closet door, vacuum cleaner, candle, plunger, stuffed animal, headphones, dish rack,
broom, guitar case, range hood, dustpan, hair dryer, water bottle, handicap bar, purse, vent,
shower floor, water pitcher, mailbox, bowl, paper bag, alarm clock, music stand,
projector screen, divider, laundry detergent, bathroom counter, object, bathroom vanity,
closet wall, laundry hamper, bathroom stall door, ceiling light, trash bin, dumbbell,
stair rail, tube, bathroom cabinet, cd case, closet rod, coffee kettle, structure, shower head,
keyboard piano, case of water bottles, coat rack, storage organizer, folded chair, fire alarm,
power strip, calendar, poster, potted plant, luggage, mattress
"""
SCANNET200 = tuple(name.strip() for name in _SCANNET200_TEXT.split(","))
"""ScanNet200's labels, in the benchmark's order."""

_SCANNETPP_TEXT = """
wall, ceiling, floor, table, door, ceiling lamp, cabinet, blinds, curtain, chair, storage cabinet,
office chair, bookshelf, whiteboard, window, box, window frame, monitor, shelf, doorframe, pipe,
heater, kitchen cabinet, sofa, windowsill, bed, shower wall, trash can, book, plant, blanket, tv,
computer tower, kitchen counter, refrigerator, jacket, electrical duct, sink, bag, picture,
pillow, towel, suitcase, backpack, crate, keyboard, rack, toilet, paper, printer, poster,
painting, microwave, board, shoes, socket, bottle, bucket, cushion, basket, shoe rack, telephone,
file folder, cloth, blind rail, laptop, plant pot, exhaust fan, cup, coat hanger, light switch,
speaker, table lamp, air vent, clothes hanger, kettle, smoke detector, container, power strip,
slippers, paper bag, mouse, cutting board, toilet paper, paper towel, pot, clock, pan, tap, jar,
soap dispenser, binder, bowl, tissue box, whiteboard eraser, toilet brush, spray bottle,
headphones, stapler, marker
"""
SCANNETPP = tuple(name.strip() for name in _SCANNETPP_TEXT.split(","))
"""The 100 labels of ScanNet++'s semantic benchmark, in the order that Pointcept has them in."""

ARKITSCENES = (
    *("cabinet", "refrigerator", "shelf", "stove", "bed", "sink", "washer", "toilet", "bathtub"),
    *("oven", "dishwasher", "fireplace", "stool", "chair", "table", "tv_monitor", "sofa"),
)
"""The 17 classes of ARKitScenes's detection benchmark, in its order."""

_INDOOR_CLASSES_BY_NYU40_LABEL = {
    "cabinet": "cabinet, file cabinet",
    "bed": "bed",
    "chair": "chair, office chair, armchair",
    "sofa": "sofa",
    "table": "table, coffee table, end table",
    "door": "door, door frame",
    "window": "window",
    "bookshelf": "bookshelf",
    "picture": "picture",
    "counter": "counter",
    "desk": "desk",
    "shelves": "shelf",
    "curtain": "curtain",
    "dresser": "dresser",
    "pillow": "pillow",
    "mirror": "mirror",
    "clothes": "clothes",
    "books": "books",
    "refrigerator": "refrigerator",
    "television": "tv",
    "towel": "towel",
    "shower curtain": "shower curtain",
    "box": "box",
    "whiteboard": "whiteboard",
    "person": "person",
    "night stand": "nightstand",
    "toilet": "toilet",
    "sink": "sink",
    "lamp": "lamp",
    "bathtub": "bathtub",
    "bag": "bag",
    "otherstructure": "stove, dishwasher, range hood, partition, fireplace",
    "otherfurniture": "trash can, ottoman, bench, wardrobe, tv stand, piano, washing machine, "
    "radiator",
    "otherprop": "stool, microwave, monitor, laptop, keyboard, computer, dispenser, printer, "
    "copier, coffee maker, plant, basket, backpack, suitcase, shoes, bottle, toilet paper, object",
}
INDOOR = {
    name: label
    for label, names in _INDOOR_CLASSES_BY_NYU40_LABEL.items()
    for name in names.split(", ")
}
"""The simulator's and the included model's classes, each with its NYU40 label."""
