"""Frozen settings, and a user's changes to them."""

import tomllib
from collections.abc import Iterable, Iterator, Mapping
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
                config = config._changed_by_user(tomllib.loads(file.read_text("utf-8-sig")), file)
        changes, assignments = dict[str, Any](), list(assignments)
        for assignment in assignments:  # together, so that their order does not matter
            changes = _merge(None, changes, _parse(assignment))
        if not changes:
            return config
        try:
            return config._changed_by_user(changes, "settings")
        except PvcapError as error:
            cause = str(error).removeprefix("settings: ")
            blamed = [a for a in assignments if a.partition("=")[0].split(".")[-1].strip() in cause]
            raise PvcapError(f"--set {' --set '.join(blamed or assignments)}: {cause}") from error

    def _changed_by_user(self, changes: Mapping[str, Any], origin: object) -> Self:
        changed = self.updated(changes, origin)
        for name, reason in _idle_changes(self, changed, changes):
            raise PvcapError(f"{origin}: {name} would have no effect, since {reason}")
        return changed

    def idle_settings(self) -> dict[str, str]:
        """Those that have no effect beside its other settings, each with the reason."""
        return {}


def _idle_changes(
    old: object, new: Config, changes: Mapping[str, Any]
) -> Iterator[tuple[str, str]]:
    idle = new.idle_settings()
    for key, value in changes.items():
        before, after = getattr(old, key, None), getattr(new, key)
        if key in idle and before != after:
            yield key, idle[key]
        elif isinstance(after, Config) and isinstance(value, Mapping):
            yield from ((f"{key}.{name}", why) for name, why in _idle_changes(before, after, value))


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
