"""The class of each known 3D model in Sweet Home 3D's furniture libraries.

The classes are model-labelled: an AI model chose them, from the 3D models' names and sizes.

Each table below is one library. It maps a class to its models' names, with spaces between them.
A model's id in its library's catalogue is `<library>#<name>`.
"""

_CC0 = {
    "armchair": "armchair armchair2 modernArmchair winchesterArmchair designChair",
    "bag": "briefcase handbag",
    "bed": "bed1 bed2 bedWithTexture bed3",
    "box": "ammoBox box crate",
    "cabinet": "cupboard televisionCabinet drawersCabinet highCabinet lowerCabinet",
    "chair": "oakChair plasticChair sillaBlanca chair antiqueChair chairWithCushion chair2 "
    "osakaChair thonet",
    "coffee maker": "coffeeBrewer",
    "desk": "desk lbDesk",
    "equipment": "caballito electricGuitar table_football umbrellaFolded barrel fireExtinguisher",
    "lamp": "desklamp lamp2",
    "nightstand": "bedsideTable2",
    "object": "kitchenaid knifeStandSwap speaker2 speaker3 tableFan teddyBear basketball potty "
    "riggedFan JapaneseLantern toiletBrush headphones tetrapak",
    "plant": "littlePlant augalas decorativePlant orchids plant",
    "radiator": "radiator1 radiator radiator3",
    "refrigerator": "refrigerator largeFridge",
    "shelf": "bookcase shelves verticalShelves",
    "shoes": "slippers bootie",
    "sink": "washbasin",
    "sofa": "L_shaped_sofa sofa couch couch2 sofa2 winchesterSofa",
    "stool": "silla2 stool stool2",
    "bench": "pianoBench",
    "table": "oakTable tableWithTablecloth table",
    "toilet": "toiletsUnit",
    "towel": "towel2 towel3",
    "trash can": "dustbin",
    "tv": "led_tv",
    "wardrobe": "wardrobeWithSlidingDoors",
}
_CC_BY = {
    "armchair": "leaf_chair armchair1 fotel armChair2",
    "backpack": "backpack",
    "bathtub": "bath_jay_hardy",
    "bed": "bunkBed juniorBed lettoCloud",
    "cabinet": "kitchenLowerCabinet kitchenIsland",
    "chair": "cafe_set_mota_chair cafe_set_tonon_chair chairWithCushion ella_chair_f classSeat "
    "foldingChair plaidChair kitchenChair chair3 chair4",
    "coffee table": "coffeeTable",
    "desk": "biurko3 simpleDesk officeTable",
    "dresser": "dresserWithDrawers chest",
    "end table": "cafe_set_tonon_table",
    "equipment": "wheelchair abdominalBench treadmill sef-kasa",
    "lamp": "lamp",
    "laptop": "laptop",
    "microwave": "microwave",
    "nightstand": "bedsideTable",
    "object": "boiler gift kitchenblender largePan radio ballonFoot breadBox kitchenScale "
    "utensilsPot wirelessOfficePhone3 coffeePress mp3Station campingLamp",
    "piano": "piano",
    "plant": "mediumIndoorPlant spatifilum yuccaPlant decorativePlant spider_plant tulip "
    "white_lily tulips",
    "radiator": "modernRadiator",
    "shelf": "bookcase",
    "sink": "washbasin_jay_hardy",
    "sofa": "cornerSofa sofa2 sofa3 couch3",
    "stool": "green_stool",
    "stove": "largeStove",
    "suitcase": "suitcase",
    "table": "cafe_set_mota_table table",
    "toilet": "toilets_unit_jay_hardy modernToilet",
    "towel": "towel",
    "tv stand": "tvStand",
    "wardrobe": "wardrobe wardrobe2",
    "washing machine": "washing_machine",
}
_KATOR_LEGAZ = {
    "armchair": "mid-century-chair",
    "bench": "bench",
    "bookshelf": "full-bookcase",
    "box": "trunk-large",
    "chair": "dining-chair",
    "coffee maker": "coffee-maker",
    "desk": "custom-desk",
    "file cabinet": "filing-cabinet",
    "lamp": "pedestal-vase-lamp",
    "laptop": "apple-ibook-2001",
    "object": "bowl",
    "office chair": "office-chair",
    "person": "female-01-casual-clothing male-01-suit",
    "refrigerator": "fridge",
    "shelf": "utility-shelving",
    "sofa": "futon-couch mid-century-bench-sofa mid-century-sofa",
    "stool": "bar-stool",
    "table": "folding-table glass-dining-table",
    "trash can": "bullet-trash-can recycling-bin",
}
_REALLUSION = {"person": "female01 female02 female03 male01 male02 male03"}
_SCOPIA = {
    "armchair": "armchair3 armchair armchair1 armchair2 modern_armchair",
    "basket": "shopping-basket clothes-basket",
    "bathtub": "islandBath",
    "bed": "bed1 iron_bed children_bed captains-bed hospital-bed",
    "box": "cardboard-box open-cardboard-box",
    "cabinet": "box_room office_box office_furniture1",
    "chair": "chair3 chair4 chair tubular_chair plastic_chair white_kitchen_chair",
    "clothes": "folded_clothes",
    "coffee maker": "coffee_machine",
    "coffee table": "saloon_table coffee_table living_room_table table_wood_and_iron coffee-table2",
    "desk": "kids_desk_table kids_wooden_desk desk_table table-on-trestles",
    "equipment": "baby_high_chair water_cooler broom indoor-bike clothes-horse step-ladder-metal "
    "step-ladder-wood clothes-rack vase5 doll-house",
    "fireplace": "fireplace1 fireplace2",
    "lamp": "desk_lamp1 desk_lamp2 little_lamp1 little_lamp2 little_lamp3 table_lamp "
    "livingroom_lamp1",
    "microwave": "small-oven",
    "monitor": "apple_pc",
    "object": "bowl old_jar vase1 vase2 vase3 jar apples phone teapot mini_stereo "
    "stereo_amplifier video-projector casque bowlWithFruits cooker paperTowelHolder toaster "
    "spiceTower kitchenKnifeStandSet",
    "office chair": "office_chair kids_desk_chair",
    "ottoman": "puff",
    "plant": "maceta calla_lily_with_roses ficus bonsai-tree",
    "printer": "inkjet_and_scanner_printer",
    "shelf": "kids_shelves dining_room",
    "shoes": "sneakers woman_shoes mocassin",
    "sofa": "clear_sofa simple_sofa beige_sofa_2seats beige_sofa burlap_sofa leather_sofa "
    "sofa_white_beige convertible-sofa-BZ-closed",
    "stool": "bar_chair kitchen_stool",
    "table": "black_table table3 table4 wooden_table_office metal_glass_table bar_table "
    "wooden_office_alder_table wooden_office_pear_table_rect wooden_office_pear_table "
    "white_kitchen_table table-with-leaning-feet round-table",
    "towel": "com_bath3",
    "tv": "tv",
    "wardrobe": "wardrobe1",
    "washing machine": "clothes_washing_machine dryer_machine",
}
_LIBRARIES = {
    "Blend Swap CC-0": _CC0,
    "Blend Swap CC-BY": _CC_BY,
    "Kator Legaz": _KATOR_LEGAZ,
    "Reallusion": _REALLUSION,
    "Scopia": _SCOPIA,
}

KIND_OF_MODEL = {
    f"{library}#{model}": kind
    for library, kinds in _LIBRARIES.items()
    for kind, models in kinds.items()
    for model in models.split()
}
"""Each model's class name, by its id in its library's catalogue."""
