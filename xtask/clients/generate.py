"""Writes the types of the Python and TypeScript clients from the server's schema.

subagent schema acp | python3 xtask/clients/generate.py [--check]
"""

import json
import keyword
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Schema = dict[str, Any]

CLIENTS = Path(__file__).parents[2] / "crates/subagent-cli"
COMMAND = "cargo run -q -- schema acp | python3 xtask/clients/generate.py"
HEADING = f"Generated. Do not edit; run: {COMMAND}"
PYTHON_PRELUDE = f'''"""{HEADING}"""

# fmt: off
# ruff: noqa
from __future__ import annotations

from typing import Any, Literal, TypedDict

from pydantic import BaseModel, Field
'''
# Python takes these as keyword arguments, so they are dictionaries and no models.
ARGUMENTS = ("RunOptions", "AttachmentForm")


@dataclass(frozen=True)
class Language:
    """How a language spells types. Each `{}` stands for an inner one."""

    scalars: dict[str, str]
    anything: str
    literal: str
    array: str
    table: str

    def spell(self, schema: Schema | bool) -> str:
        if not isinstance(schema, dict):
            return self.anything
        if "$ref" in schema:
            return str(schema["$ref"]).rpartition("/")[2]
        if "const" in schema or "enum" in schema:
            values = schema.get("enum") or [schema["const"]]
            return " | ".join(self.literal.format(json.dumps(it)) for it in values)
        if choices := schema.get("oneOf") or schema.get("anyOf"):
            return " | ".join(self.spell(choice) for choice in choices)
        kind = schema.get("type")
        if isinstance(kind, list):
            return " | ".join(self.spell({**schema, "type": it}) for it in kind)
        if kind == "array":
            return self.array.format(self.spell(schema["items"]))
        if kind == "object":
            return self.table.format(
                self.spell(schema.get("additionalProperties", True))
            )
        return self.scalars[kind] if kind else self.anything


PYTHON = Language(
    {
        "string": "str",
        "integer": "int",
        "number": "float",
        "boolean": "bool",
        "null": "None",
    },
    "Any",
    "Literal[{}]",
    "list[{}]",
    "dict[str, {}]",
)
TYPESCRIPT = Language(
    {
        "string": "string",
        "integer": "number",
        "number": "number",
        "boolean": "boolean",
        "null": "null",
    },
    "unknown",
    "{}",
    "Array<{}>",
    "Record<string, {}>",
)


def named(definitions: dict[str, Schema]) -> Iterator[tuple[str, Schema]]:
    """Each definition, after its variants that have fields, which get names of their own."""
    for name, schema in definitions.items():
        choices = schema.get("oneOf") or schema.get("anyOf") or []
        for index, choice in enumerate(choices):
            if "properties" in choice:
                tag = choice["properties"].get("type", {}).get("const")
                variant = tag.title().replace("-", "") + name if tag else name + "Form"
                choices[index] = {"$ref": variant}
                yield variant, choice
        yield name, schema


def summary(schema: Schema | bool) -> str:
    text = schema.get("description", "") if isinstance(schema, dict) else ""
    return " ".join(text.split("\n\n")[0].split())


def python_class(name: str, schema: Schema) -> Iterator[str]:
    is_model = name not in ARGUMENTS
    yield f"\n\nclass {name}({'BaseModel' if is_model else 'TypedDict, total=False'}):"
    yield f"    {summary(schema) or name!r}"
    for key, field in schema["properties"].items():
        attribute = re.sub("[A-Z]", lambda letter: "_" + letter[0].lower(), key)
        attribute += "_" * keyword.iskeyword(attribute)
        kind, settings = PYTHON.spell(field), [f"alias={key!r}"]
        if key not in schema.get("required", []):
            is_list = kind.startswith("list[")
            settings.append("default_factory=list" if is_list else "default=None")
            kind += "" if is_list or kind.endswith("None") else " | None"
        value = f" = Field({', '.join(settings)})" if is_model else ""
        yield f"    {attribute}: {kind}{value}"
        if summary(field):
            yield f"    {summary(field)!r}"


def python(definitions: dict[str, Schema]) -> Iterator[str]:
    yield PYTHON_PRELUDE
    # An alias is evaluated at once, so the classes that it names come before it.
    for name, schema in definitions.items():
        if "properties" in schema and (
            not name.endswith("Params") or name == "EventParams"
        ):
            yield from python_class(name, schema)
    yield "\n"
    for name, schema in definitions.items():
        if "properties" not in schema:
            yield f"{name} = {PYTHON.spell(schema)}"


def typescript(definitions: dict[str, Schema]) -> Iterator[str]:
    yield f"// {HEADING}"
    for name, schema in definitions.items():
        yield f"\n/** {summary(schema) or name} */"
        if "properties" not in schema:
            yield f"export type {name} = {TYPESCRIPT.spell(schema)};"
            continue
        yield f"export interface {name} {{"
        for key, field in schema["properties"].items():
            if summary(field):
                yield f"  /** {summary(field)} */"
            mark = "" if key in schema.get("required", []) else "?"
            yield f"  {key}{mark}: {TYPESCRIPT.spell(field)};"
        yield "}"


def main() -> None:
    definitions = dict(named(json.load(sys.stdin)["$defs"]))
    for path, lines in [
        (CLIENTS / "python/subagent/types.py", python(definitions)),
        (CLIENTS / "typescript/src/types.ts", typescript(definitions)),
    ]:
        text = "\n".join(lines) + "\n"
        if "--check" not in sys.argv:
            path.write_text(text, encoding="utf-8")
        elif path.read_text(encoding="utf-8") != text:
            sys.exit(f"{path.name} has drifted from the schema; run: {COMMAND}")


if __name__ == "__main__":
    main()
