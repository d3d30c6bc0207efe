"""The mixer's settings.

A frame is a scene that the mixer makes: a real scan's room with objects from other scans.
"""

from typing import Annotated, Literal, Self, get_args

from pydantic import Field, field_validator, model_validator

from pvcap.config import Config

MAX_OBJECTS = 2000
"""The most objects that a frame asks for, with `counts` of `database` or `balanced`."""

CountingRule = Literal["per_class", "database", "balanced"]
"""A rule for how many objects of each class a frame asks for. See `MixConfig.counts`."""


class MixConfig(Config):
    """How a `Mixer` chooses and places objects."""

    mode: Literal["paper", "plausible"] = "paper"
    """`paper` puts objects at random positions, as PVCap does. `plausible` gives each the support
    that it had in its own scan: the floor, a wall or another object."""
    seed: int = Field(default=0, ge=0)
    """Seeds every frame, together with the frame's index."""
    keep_objects: bool = False
    """Whether a frame keeps the objects of its room's scan, and has others pasted among them."""
    counts: CountingRule | dict[str, Annotated[int, Field(ge=0, le=100)]] | None = None
    """How many objects of each class a frame asks for. `per_class`: the same number of each.
    `database`: those of a training scan of about the room's size. `balanced`: as many as that, with
    rare classes favoured. Or a table of counts by name: a class's, or objects' own, such as
    `pillow`. The default is `per_class` in the paper mode, and `database` in the plausible mode."""
    per_class: int = Field(default=1, ge=1, le=100)
    """The number of objects of each class, when `counts` is `per_class`."""
    objects: int | None = Field(default=None, ge=0, le=MAX_OBJECTS)
    """The total number of objects, when `counts` is `database` or `balanced`. The default is the
    number in a training scan of about the room's size."""
    yaw: float = Field(default=0.0, ge=0, le=180)
    """The largest random turn of an object, in degrees. In the plausible mode, an object at a wall
    stays flush with the wall."""
    scale: float = Field(default=0.0, ge=0, lt=1)
    """The largest random change in an object's size, as a share: 0.1 gives 90% to 110%."""
    scans: tuple[str, ...] | None = None
    """Use only the training scans with these names, which may have wildcards."""
    max_iou: float = Field(default=0.0, ge=0, le=1)
    """In the paper mode, the largest IoU allowed between two boxes. 0 rejects any overlap."""
    attempts: int = Field(default=1, ge=1, le=1000)
    """In the paper mode, the number of positions tried for each object. The paper tries one."""
    floor_classes: tuple[str, ...] | None = None
    """In the paper mode, the classes that are put on the floor. The default is those that mostly
    stand on the floor in the database."""

    @property
    def effective_counts(self) -> CountingRule | dict[str, int]:
        """The setting `counts`, with its default filled in."""
        if self.counts is not None:
            return self.counts
        if self.per_class > 1 or (self.mode == "paper" and self.objects is None):
            return "per_class"
        return "database"

    @field_validator("scans", "floor_classes", mode="before")
    @classmethod
    def _wrap_single_name(cls, value: object) -> object:
        return [value] if isinstance(value, str) else value

    @field_validator("counts", mode="before")
    @classmethod
    def _check_counting_rule(cls, value: object) -> object:
        if isinstance(value, str) and value not in get_args(CountingRule):
            raise ValueError(
                'write per_class, database, balanced, or a table such as {"shower curtain"=1}'
            )
        return value

    @model_validator(mode="after")
    def _reject_settings_without_effect(self) -> Self:
        has_paper_settings = self.max_iou > 0 or self.attempts > 1 or self.floor_classes is not None
        if has_paper_settings and self.mode != "paper":
            raise ValueError("max_iou, attempts and floor_classes are for the paper mode")
        if self.per_class > 1 and self.effective_counts != "per_class":
            raise ValueError("give per_class or counts, not both")
        if self.objects is not None and self.effective_counts not in ("database", "balanced"):
            raise ValueError("objects is for counts of database or balanced")
        return self
