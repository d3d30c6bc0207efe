"""Frozen settings, and a user's changes to them."""

import tomllib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from pvcap.errors import PvcapError, reading


class Config(BaseModel):
    """Settings that cannot change once made, and that reject unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)
    one_of_several: ClassVar[bool] = False
    """Whether another `kind` has other settings, so that a change of kind starts afresh."""

    def updated(self, changes: Mapping[str, Any], origin: object = "settings") -> Self:
        """A copy with nested `changes` applied. An error blames `origin`."""
        try:
            return self.model_validate(_merge(self, self.model_dump(), changes))
        except ValidationError as error:
            raise PvcapError(f"{origin}: {explain(error)}") from error

    def overridden(self, file: Path | None = None, assignments: Iterable[str] = ()) -> Self:
        """A copy changed by a TOML file, then by assignments such as `mle.epochs=10`."""
        config = self
        if file is not None:
            with reading(file, "a TOML file"):
                config = config.updated(tomllib.loads(file.read_text("utf-8-sig")), file)
        changes, origin = dict[str, Any](), ""
        for assignment in assignments:
            changes = _merge(None, changes, _parse(assignment))
            origin = f"{origin} --set {assignment}".lstrip()
            with suppress(PvcapError):  # it may be valid only with a later one
                config, changes, origin = config.updated(changes), {}, ""
        return config.updated(changes, origin) if changes else config


def explain(error: ValidationError, most: int = 3) -> str:
    """The first few of pydantic's complaints, on one line."""
    return "; ".join(
        f"{'.'.join(map(str, fault['loc']))}: ".removeprefix(": ")
        + ("no such setting" if fault["type"] == "extra_forbidden" else fault["msg"])
        for fault in error.errors()[:most]
    )


def _merge(owner: object, base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in changes.items():
        part = getattr(owner, key, None) if isinstance(owner, Config) else None
        nested = isinstance(value, Mapping) and isinstance(base.get(key), Mapping)
        if nested and isinstance(part, Config) and part.one_of_several:
            nested = value.get("kind", base[key]["kind"]) == base[key]["kind"]
        merged[key] = _merge(part, base[key], value) if nested else value
    return merged


def _parse(assignment: str) -> dict[str, Any]:
    """One line of TOML, in which a string needs no quotes."""
    key, equals, value = assignment.partition("=")
    for line in (assignment, f"{key}='{value.strip()}'") if equals else ():
        try:
            return tomllib.loads(line)
        except tomllib.TOMLDecodeError:
            continue
    raise PvcapError(f"--set {assignment}: write key=value, such as mle.epochs=10")
