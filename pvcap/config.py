"""Frozen settings, and a user's changes to them."""

import tomllib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from pvcap.errors import PvcapError, reading
from pvcap.runtime.registry import Registry


class Config(BaseModel):
    """Settings that cannot change once made, and that reject unknown keys.

    The string under each field is its help, which `pvcap settings` prints.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    def updated(self, changes: Mapping[str, Any], origin: object = "settings") -> Self:
        """A copy with some settings changed.

        Args:
            changes: The new values, nested like the settings: `{"mle": {"epochs": 4}}`. A `kind`
                of the form `my_package:MyClass` imports that package.
            origin: Where the changes came from. An error's message starts with it.

        Raises:
            PvcapError: If a key is unknown, or a value is not allowed.
        """
        try:
            return self._apply(changes)
        except PvcapError as error:
            raise PvcapError(f"{origin}: {error}") from error

    def overridden(self, file: Path | None = None, assignments: Iterable[str] = ()) -> Self:
        """A copy with the changes of `--config` and `--set`.

        Args:
            file: A TOML file of changes.
            assignments: Further changes, such as `mle.epochs=10`. Their order does not matter.

        Raises:
            PvcapError: As `updated` does, and also if a change would have no effect.
        """
        config = self
        if file is not None:
            with reading(file, "a TOML file"):
                file_changes = tomllib.loads(file.read_text("utf-8-sig"))
            try:
                config = config._apply_if_effective(file_changes)
            except PvcapError as error:
                raise PvcapError(f"{file}: {error}") from error

        assignments = list(assignments)
        changes: dict[str, Any] = {}
        for assignment in assignments:
            changes = _merge_mappings(changes, _parse_assignment(assignment))
        try:
            return config._apply_if_effective(changes) if changes else config
        except PvcapError as error:
            # Name only the assignments whose setting the error mentions, or else all of them.
            blamed = [text for text in assignments if _last_key(text) in str(error)]
            raise PvcapError(f"--set {' --set '.join(blamed or assignments)}: {error}") from error

    def idle_settings(self) -> dict[str, str]:
        """The settings that have no effect beside the other ones, each with the reason."""
        return {}

    def _apply(self, changes: Mapping[str, Any]) -> Self:
        try:
            return self.model_validate(self._merge(changes))
        except ValidationError as error:
            raise PvcapError(explain(error)) from error

    def _apply_if_effective(self, changes: Mapping[str, Any]) -> Self:
        """As `_apply`, but a change to one of the `idle_settings` is refused."""
        changed = self._apply(changes)
        for name, reason in _idle_changes(self, changed, changes):
            raise PvcapError(f"{name} would have no effect, since {reason}")
        return changed

    def _merge(self, changes: Mapping[str, Any]) -> dict[str, Any]:
        """The present values with `changes` laid over them, not yet validated."""
        values = self.model_dump()
        for key, change in changes.items():
            section = getattr(self, key) if key in values else None
            if isinstance(section, Config) and isinstance(change, Mapping):
                values[key] = section._merge(change)
            else:
                values |= _merge_mappings(values, {key: change})
        return values


class ComponentConfig(Config):
    """The settings of a part that comes in several kinds, such as a backbone.

    Each kind is a class in a registry, and names its own settings as its `config_class`.
    """

    registry: ClassVar[Registry[Any]]
    """The table of kinds."""
    keeps_shared_settings: ClassVar[bool] = True
    """Whether a change of kind keeps the settings that both kinds have."""

    kind: str = ""
    """Which implementation to use: a built-in name, or `my_package:MyClass`."""

    @property
    def implementation(self) -> Any:
        """The class that `kind` names."""
        return self.registry.lookup(self.kind)

    @classmethod
    def parse(cls, values: object, default_kind: str) -> object:
        """Validate settings by the config class of their own kind. This never imports a module.

        Args:
            values: A mapping of settings. Anything else is returned as it is.
            default_kind: The kind of a mapping that names none.
        """
        if not isinstance(values, Mapping):
            return values
        kind = str(values.get("kind", default_kind))
        return cls.registry.lookup(kind).config_class.model_validate({**values, "kind": kind})

    def _merge(self, changes: Mapping[str, Any]) -> dict[str, Any]:
        kind = str(changes.get("kind", self.kind))
        if kind == self.kind:
            return super()._merge(changes)
        new_fields = self.registry.lookup(kind, may_import=True).config_class.model_fields
        if not self.keeps_shared_settings:
            return dict(changes)
        # Where the old kind has its default, the new kind takes its own.
        return self.model_dump(include=set(new_fields), exclude_defaults=True) | dict(changes)


def explain(error: ValidationError, most: int = 3) -> str:
    """The first `most` complaints of pydantic's `error`, on one line."""
    complaints = []
    for fault in error.errors()[:most]:
        key = ".".join(map(str, fault["loc"]))
        cause = "no such setting" if fault["type"] == "extra_forbidden" else fault["msg"]
        complaints.append(f"{key}: {cause}" if key else cause)
    return "; ".join(complaints)


def _idle_changes(
    old: object, new: Config, changes: Mapping[str, Any]
) -> Iterator[tuple[str, str]]:
    """The dotted key of each change that has no effect, with the reason."""
    idle = new.idle_settings()
    for key, change in changes.items():
        before = getattr(old, key, None)
        after = getattr(new, key)
        if key in idle and before != after:
            yield key, idle[key]
        elif isinstance(after, Config) and isinstance(change, Mapping):
            for inner_key, reason in _idle_changes(before, after, change):
                yield f"{key}.{inner_key}", reason


def _merge_mappings(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, change in changes.items():
        if isinstance(change, Mapping) and isinstance(base.get(key), Mapping):
            merged[key] = _merge_mappings(base[key], change)
        else:
            merged[key] = change
    return merged


def _last_key(assignment: str) -> str:
    """`epochs`, for `mle.epochs=10`."""
    return assignment.partition("=")[0].split(".")[-1].strip()


def _parse_assignment(assignment: str) -> dict[str, Any]:
    """One line of TOML, in which a string needs no quotes."""
    key, equals, value = assignment.partition("=")
    if equals:
        # As it was typed, and failing that with the value in quotes.
        for line in (assignment, f"{key}='{value.strip()}'"):
            try:
                return tomllib.loads(line)
            except tomllib.TOMLDecodeError:
                continue
    raise PvcapError(f"--set {assignment}: write key=value, such as mle.epochs=10")
