"""The manifest's JSON Schema, made from the keys that validate it."""

from __future__ import annotations

from typing import Any

from patchctl.fields import table_schema
from patchctl.registry.manifest import KEYS, KINDS, PART_KEYS, kind_class


def manifest_schema() -> dict[str, Any]:
    schema = table_schema(KEYS)
    for family, kinds in KINDS.items():
        variants = []
        for kind in kinds:
            action = kind_class(family, kind)
            variant = table_schema((*PART_KEYS, *action.keys))
            variant["properties"]["kind"] = {"const": kind, "description": action.__doc__}
            variants.append({"if": {"properties": {"kind": {"const": kind}}}, "then": variant})
        schema["properties"][family]["items"] = {
            "type": "object",
            "properties": {"kind": {"enum": list(kinds)}},
            "required": ["kind"],
            "allOf": variants,
        }
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "patchctl manifest (patch.toml)",
        **schema,
    }
