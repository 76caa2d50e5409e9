"""The keys of a manifest's tables. One definition validates a key and gives its JSON Schema."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from patchctl.errors import Invalid
from patchctl.system.paths import glob_regex, is_contained, tidy

Table = Mapping[str, Any]


class Type(NamedTuple):
    schema: dict[str, Any]
    parse: Callable[[Any], Any]
    """Returns the value to work with, or raises `Invalid`."""

    def then(self, refine: Callable[[Any], Any], **schema: Any) -> "Type":
        return Type(self.schema | schema, lambda value: refine(self.parse(value)))


class Key(NamedTuple):
    name: str
    type: Type
    doc: str
    required: bool = False
    default: Any = None


def of_type(python_type: type, schema_type: str, description: str) -> Type:
    def parse(value: Any) -> Any:
        if type(value) is not python_type:
            raise Invalid(f"must be {description}, not {_describe(value)}")
        return value

    return Type({"type": schema_type}, parse)


def require(holds: Callable[[Any], object], message: str) -> Callable[[Any], Any]:
    def refine(value: Any) -> Any:
        if not holds(value):
            raise Invalid(message.format(value=value))
        return value

    return refine


def matching(pattern: str, description: str) -> Type:
    fits = require(lambda value: re.fullmatch(pattern, value), f"{{value!r}} is not {description}")
    return STRING.then(fits)


def one_or_more(item: Type) -> Type:
    """Returns the type of a non-empty list. A single item is accepted as a list of one."""

    def parse(value: Any) -> list[Any]:
        if value == []:
            raise Invalid("must not be an empty list")
        if isinstance(value, list):
            return list(map(item.parse, value))
        return [item.parse(value)]

    many = {"type": "array", "items": item.schema, "minItems": 1}
    return Type({"anyOf": [item.schema, many]}, parse)


def any_number_of(item: Type) -> Type:
    schema = {"anyOf": [item.schema, {"type": "array", "items": item.schema}]}
    return Type(schema, lambda value: [] if value == [] else one_or_more(item).parse(value))


def mapping(names: Type, values: Type) -> Type:
    return TABLE.then(
        lambda table: {names.parse(name): values.parse(value) for name, value in table.items()},
        additionalProperties=values.schema,
    )


def _relative_path(value: str) -> str:
    if not is_contained(tidy(value)):
        raise Invalid(
            f"{value!r} must be relative to the folder that holds the dist-info, without '..'"
        )
    return tidy(value)


def _glob(value: str) -> str:
    try:
        glob_regex(value)
    except re.error as error:
        raise Invalid(f"{value!r} is not a glob: {error.msg}") from error
    return value


def _count(value: Any) -> int | None:
    if value == "all":
        return None
    if type(value) is not int or value < 1:
        raise Invalid(f'must be a whole number from 1, or "all", not {_describe(value)}')
    return value


def _describe(value: Any) -> str:
    if isinstance(value, list):
        return "a list"
    if isinstance(value, dict):
        return "a table"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str):
        return f"the string {value!r}"
    return str(value)


STRING = of_type(str, "string", "a string in quotes")
BOOLEAN = of_type(bool, "boolean", "true or false")
TABLE = of_type(dict, "object", "a table")
NATURAL = of_type(int, "integer", "a whole number").then(
    require(lambda value: value >= 0, "must not be negative"), minimum=0
)
TEXT = STRING.then(require(bool, "must not be empty"), minLength=1)
NAME = TEXT.then(require(lambda value: "\0" not in value, "must not hold a NUL character"))
PATH = STRING.then(_relative_path, minLength=1)
GLOB = PATH.then(_glob)
ANY_GLOB = NAME.then(_glob)
SHA256 = matching("[0-9a-fA-F]{64}", "a sha256 digest: 64 hexadecimal digits").then(str.lower)
DOTTED = matching(r"(?!\d)\w+(\.(?!\d)\w+)*", "a dotted name, such as package.module")
TARGET = matching(
    r"\w+(\.\w+)*:\w+(\.\w+)*", "module:qualname, such as package.module:Class.method"
)
VARIABLES = mapping(
    matching(r"[A-Za-z_][A-Za-z0-9_]*", "a variable's name"),
    STRING.then(require(lambda value: "\0" not in value, "must not hold a NUL")),
)
COUNT = Key(
    "count",
    Type({"anyOf": [{"type": "integer", "minimum": 1}, {"const": "all"}]}, _count),
    'The exact number of matches in all the files, or "all" for one or more.',
    default=1,
)
FILE = Key("file", GLOB, "A file of the package, or a glob.", required=True)


def suggest(word: str, known: Iterable[str]) -> str:
    import difflib

    known = list(known)
    nearest = difflib.get_close_matches(word.lower().replace("_", "-"), known, n=1)
    if nearest:
        return f"did you mean {nearest[0]!r}?"
    if known:
        return f"known: {', '.join(known)}"
    return "there are none"


def read_table(table: Table, keys: Iterable[Key]) -> tuple[dict[str, Any], list[Invalid]]:
    """The parsed values, with defaults filled in, and everything that is wrong with the rest."""
    known = {key.name: key for key in keys}
    values = {name: key.default for name, key in known.items()}
    faults = []
    for name, value in table.items():
        try:
            if name not in known:
                raise Invalid(f"unknown key; {suggest(name, known)}")
            values[name] = known[name].type.parse(value)
        except Invalid as fault:
            faults.append(Invalid(str(fault), key=name))
    faults += [
        Invalid("is required", key=name)
        for name, key in known.items()
        if key.required and name not in table
    ]
    return values, faults


def one_of(values: Table, *names: str) -> str:
    given = [name for name in names if values[name] is not None]
    if len(given) != 1:
        raise Invalid(f"needs exactly one of {', '.join(map(repr, names))}")
    return given[0]


def table_schema(keys: Iterable[Key]) -> dict[str, Any]:
    keys = list(keys)
    return {
        "type": "object",
        "properties": {key.name: {"description": key.doc, **key.type.schema} for key in keys},
        "required": [key.name for key in keys if key.required],
        "additionalProperties": False,
    }
