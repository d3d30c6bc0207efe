"""Settings as a TOML file, with each one's help above it."""

import ast
import inspect
import textwrap
from itertools import pairwise
from typing import Any

import tomlkit

from pvcap.config import ComponentConfig, Config

_COMMENT_WIDTH = 96  # characters


def settings_help(config_class: type[Config]) -> dict[str, str]:
    """The help of each setting of `config_class`, which is the string under its field."""
    texts = {}
    for base in reversed(config_class.__mro__):
        if not issubclass(base, Config):
            continue
        try:
            source = textwrap.dedent(inspect.getsource(base))
        except (OSError, TypeError):  # a class that was typed into a shell has no source
            continue
        [definition] = ast.parse(source).body
        assert isinstance(definition, ast.ClassDef)
        for statement, following in pairwise(definition.body):
            match statement, following:
                # An annotated field, followed by a bare string.
                case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                    texts[name] = " ".join(text.split())
    return {name: texts[name] for name in config_class.model_fields if name in texts}


def as_toml(config: Config) -> str:
    """Every setting of `config` with its help, as a file that `--config` reads."""
    document = tomlkit.document()
    _fill_table(document, config)
    return tomlkit.dumps(document)


def _fill_table(table: Any, config: Config) -> None:
    """Add the settings to a tomlkit document or table. Nested settings come last, as tables."""
    help_texts = settings_help(type(config))
    if isinstance(config, ComponentConfig):
        help_texts["kind"] += f" Built in: {', '.join(config.registry)}."
    sections = {name: value for name, value in config if isinstance(value, Config)}
    for name, value in config.model_dump(mode="json", exclude=set(sections)).items():
        _add_comment(table, help_texts.get(name, ""))
        if value is None:  # TOML has no such value
            table.add(tomlkit.comment(f"{name} is not set."))
        elif isinstance(value, dict | list):  # inline, so that it stays under its comment
            table.add(name, tomlkit.item([value])[0] if isinstance(value, dict) else _array(value))
        else:
            table.add(name, value)
        table.add(tomlkit.nl())
    for name, section in sections.items():
        inner = tomlkit.table()
        _add_comment(inner, help_texts.get(name, ""))
        inner.add(tomlkit.nl())
        _fill_table(inner, section)
        table.add(name, inner)


def _array(values: list[Any]) -> Any:
    array = tomlkit.array()
    array.extend(values)
    return array


def _add_comment(table: Any, text: str) -> None:
    for line in textwrap.wrap(text, _COMMENT_WIDTH):
        table.add(tomlkit.comment(line))
