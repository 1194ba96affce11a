"""The columns of the fake CrateDB: how they are declared and shown, and how they cast values, silently or not."""

import json
import re
import struct
from dataclasses import dataclass, field
from datetime import UTC, datetime
from decimal import ROUND_HALF_UP, Context, Decimal

NAME = r'(?:"(?:[^"]|"")+"|\w+)'
TYPE_IDS = {
    "byte": 2,
    "boolean": 3,
    "text": 4,
    "varchar": 4,
    "ip": 5,
    "double precision": 6,
    "real": 7,
    "smallint": 8,
    "integer": 9,
    "bigint": 10,
    "timestamp with time zone": 11,
    "object": 12,
    "geo_point": 13,
    "geo_shape": 14,
    "timestamp without time zone": 15,
    "numeric": 22,
    "date": 24,
    "bit": 25,
    "character": 27,
    "float_vector": 28,
}
BITS = {"byte": 8, "smallint": 16, "integer": 32, "bigint": 64}
GUESSES = {bool: "boolean", int: "bigint", float: "double precision", Decimal: "double precision", str: "text"}
COLUMN = (
    rf"(?is)({NAME}) ((?:array\()*)({'|'.join(sorted(TYPE_IDS, key=len, reverse=True))})"
    r"(?:\((?:(\d+)(?:, ?(\d+))?|(\w+))\))?(?: AS \((.*)\))?{closing}"
    r"(?: GENERATED ALWAYS AS (\(.*\)))?( NOT NULL)?( PRIMARY KEY)?"
)


class Refusal(Exception):
    def __init__(self, code, message):
        self.error = {"code": code, "message": message}


def require(condition, code, message):
    if not condition:
        raise Refusal(code, message)


def unquote(name):
    return name[1:-1].replace('""', '"') if name[0] == '"' else name.lower()


def quote(name):
    return '"' + name.replace('"', '""') + '"'


def dump(value):
    """As JSON, in which a decimal is a number with all its digits."""
    return re.sub(r'"<decimal ([^"]+)>"', r"\1", json.dumps(value, default=lambda number: f"<decimal {number}>"))


def read_columns(layout):
    """The columns that stand between the brackets of a CREATE TABLE, and the names of its primary key."""
    items, depth = [""], 0
    for token in re.findall(r'(?s)"[^"]*"|.', layout):
        depth += (token == "(") - (token == ")")
        items[-1:] = [items[-1], ""] if token == "," and not depth else [items[-1] + token]
    columns, key = {}, []
    for item in map(str.strip, items):
        if item.startswith("PRIMARY KEY"):
            key += map(unquote, re.findall(NAME, item[11:]))
            continue
        dimensions = re.match(rf"(?i)(?:{NAME} ((?:array\()*))?", item).group(1) or ""
        found = re.fullmatch(COLUMN.replace("{closing}", r"\)" * dimensions.count("(")), item)
        require(found, 4000, f"SQLParseException[cannot read the column {item!r}]")
        name, arrays, type, size, scale, policy, members, expression, required, is_key = found.groups()
        name, column = unquote(name), Column(type.lower(), arrays.count("("), int(size or 0) or None, int(scale or 0))
        require(not re.search(r"[.\[]|^_[a-z]+$", name), 4008, f"InvalidColumnNameException[{name}]")
        if column.type == "numeric":
            require(size and column.scale < column.size <= 38, 4000, "NUMERIC needs a scale below a precision up to 38")
        column.policy, column.expression, column.required = (policy or "dynamic").lower(), expression, bool(required)
        column.members = read_columns(members)[0] if members else {}
        columns[name] = column
        key += [name] * bool(is_key)
    for name in key:
        columns[name].required = True
    return columns, key


def spell_columns(columns, level, more=()):
    lines = [*(f"{quote(name)} {column.spelled(level + 1)}" for name, column in columns.items()), *more]
    return "(\n" + ",\n".join("   " * (level + 1) + line for line in lines) + "\n" + "   " * level + ")"


@dataclass
class Column:
    type: str
    dimensions: int = 0
    size: int | None = None
    scale: int = 0
    required: bool = False
    expression: str | None = None
    policy: str = "dynamic"
    members: dict = field(default_factory=dict)

    @property
    def id(self):
        """For an array, 100 more than that of its items."""
        return TYPE_IDS[self.type] + 100 * bool(self.dimensions)

    @property
    def is_json(self):
        return bool(self.dimensions) or self.type in ("object", "geo_point", "geo_shape", "float_vector")

    def spelled(self, level):
        size = f"({self.size}, {self.scale})" if self.type == "numeric" else f"({self.size})" if self.size else ""
        if self.type == "object":
            size = f"({self.policy.upper()})" + (f" AS {spell_columns(self.members, level)}" if self.members else "")
        type = "ARRAY(" * self.dimensions + self.type.upper() + size + ")" * self.dimensions
        return (
            type + (f" GENERATED ALWAYS AS {self.expression}" if self.expression else "") + " NOT NULL" * self.required
        )

    def catalog(self, path):
        """The path, type and length of the column and its members. Neither a scale nor the size of items shows."""
        length = None if self.dimensions or self.type == "numeric" else self.size
        yield path, self.type.replace("varchar", "text") + "_array" * self.dimensions, length
        for name, member in self.members.items():
            yield from member.catalog(f"{path}['{name}']")

    def store(self, value):
        """The value as SQLite holds it."""
        require(value is not None or not self.required, 4000, "the value must not be null")
        try:
            cast = self.cast(value, self.dimensions)
        except (ValueError, TypeError, ArithmeticError, KeyError, AttributeError):
            raise Refusal(4000, f"Cannot cast value `{value}` to type `{self.type}`") from None
        return None if cast is None else dump(cast) if self.is_json else str(cast) if self.type == "numeric" else cast

    def cast(self, value, dimensions=0):
        if value is None:
            return None
        if dimensions:
            return [self.cast(item, dimensions - 1) for item in [] + value]  # noqa: RUF005
        if self.type in BITS:
            limit = 2 ** (BITS[self.type] - 1)
            require(-limit <= int(value) < limit, 4000, f"{self.type} value out of range")
            return int(value)
        if self.type.startswith(("timestamp", "date")):
            if isinstance(value, str):
                time = datetime.fromisoformat(value)
                return int(time.replace(tzinfo=time.tzinfo or UTC).timestamp() * 1000)
            return int(value * 1000) if isinstance(value, float) else value
        if self.type == "numeric":
            rounded = Context(self.size, ROUND_HALF_UP).create_decimal(str(value))
            return rounded.quantize(Decimal(1).scaleb(-self.scale), ROUND_HALF_UP, Context(99))
        if self.type == "geo_point":
            ((x, y),) = re.findall(r"POINT ?\((\S+) (\S+)\)", value)[:1] if isinstance(value, str) else [value]
            return [float(x), float(y)]
        if self.type in ("text", "varchar", "character", "ip"):
            require(len(str(value).encode()) <= 32766, 4000, "Document contains at least one immense term")
            require(len(str(value).rstrip(" ")) <= (self.size or 32766), 4000, "too long for the text type")
            return str(value)[: self.size].ljust(self.size if self.type == "character" else 0)
        if self.type == "bit":
            require(re.fullmatch(f"[01]{{{self.size}}}", value), 4000, "Bit string must only contain `0` or `1`")
            return value
        if self.type == "object":
            members = json.loads(value) if isinstance(value, str) else value
            return {name: self._cast_member(name, member) for name, member in members.items()}
        if self.type == "float_vector":
            return [_single(float(item)) for item in value]
        if self.type == "geo_shape":
            return dict(value)
        if self.type == "boolean":
            return {True: True, False: False}[value]
        return _single(float(value)) if self.type == "real" else float(value)

    def _cast_member(self, name, value):
        """A new member of a dynamic object takes the type of its first value."""
        if name not in self.members:
            require(self.policy != "strict", 4043, f"ColumnUnknownException[Column {name} unknown]")
            items = [item for item in (value if isinstance(value, list) else [value]) if item is not None]
            if self.policy == "ignored" or not items:
                return value
            widest = next((item for item in items if isinstance(item, float)), items[0])
            self.members[name] = Column(GUESSES.get(type(widest), "object"), int(isinstance(value, list)))
        return self.members[name].cast(value, self.members[name].dimensions)


def _single(number):
    """The float of 32 bits, with as few digits as Java prints."""
    single = struct.pack("f", number)
    candidates = (float(f"{struct.unpack('f', single)[0]:.{digits}g}") for digits in range(1, 10))
    return next((each for each in candidates if struct.pack("f", each) == single), number)
