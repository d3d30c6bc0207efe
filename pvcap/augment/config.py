"""The mixer's settings."""

from typing import Annotated, Literal, Self, get_args

from pydantic import Field, field_validator, model_validator

from pvcap.config import Config

MAX_OBJECTS = 2000

Counts = Literal["per_class", "database", "balanced"]


class MixConfig(Config):
    mode: Literal["paper", "plausible"] = "paper"
    seed: int = Field(default=0, ge=0)
    keep_objects: bool = False
    """Whether a frame keeps its scan's own objects, and has the others pasted among them."""
    counts: Counts | dict[str, Annotated[int, Field(ge=0, le=100)]] | None = None
    """How many of each class are wanted. By default `per_class`, or if plausible, `database`."""
    per_class: int = Field(default=1, ge=1, le=100)
    objects: int | None = Field(default=None, ge=0, le=MAX_OBJECTS)
    """The total for `database` and `balanced`. By default that of a scan of like size."""
    yaw: float = Field(default=0.0, ge=0, le=180)
    """The largest random turn of an object, in degrees. One at a wall stays flush with it."""
    scale: float = Field(default=0.0, ge=0, lt=1)
    """The largest random change in an object's size, as a share."""
    scans: tuple[str, ...] | None = None
    """Use only the training scans with these names, which may have wildcards."""
    max_iou: float = Field(default=0.0, ge=0, le=1)
    """An object is rejected if its box overlaps a placed one by more. 0 rejects any overlap."""
    attempts: int = Field(default=1, ge=1, le=1000)
    """How many positions are tried for each object. The paper tries one."""
    floor_classes: tuple[str, ...] | None = None
    """Classes put on the floor. By default, those that mostly stand on it in the database."""

    @field_validator("scans", "floor_classes", mode="before")
    @classmethod
    def _one_may_stand_for_a_list(cls, value: object) -> object:
        return [value] if isinstance(value, str) else value

    @field_validator("counts", mode="before")
    @classmethod
    def _explain_counts(cls, value: object) -> object:
        if isinstance(value, str) and value not in get_args(Counts):
            raise ValueError(
                'write per_class, database, balanced, or a table such as {"shower curtain"=1}'
            )
        return value

    @property
    def counting(self) -> Counts | dict[str, int]:
        """`counts`, with its default filled in."""
        if self.counts is not None:
            return self.counts
        by_class = self.per_class > 1 or (self.mode == "paper" and self.objects is None)
        return "per_class" if by_class else "database"

    @model_validator(mode="after")
    def _every_setting_has_an_effect(self) -> Self:
        paper_only = self.max_iou > 0 or self.attempts > 1 or self.floor_classes is not None
        if paper_only and self.mode != "paper":
            raise ValueError("max_iou, attempts and floor_classes are for the paper mode")
        if self.per_class > 1 and self.counting != "per_class":
            raise ValueError("give per_class or counts, not both")
        if self.objects is not None and self.counting not in ("database", "balanced"):
            raise ValueError("objects is for counts of database or balanced")
        return self
