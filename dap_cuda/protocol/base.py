"""What all message types share."""

from typing import Annotated, Any, TypeVar

import msgspec

from dap_cuda.errors import UserError

# Of an expression, a condition or a logpoint's message.
MAX_CODE_LENGTH = 16_384

T = TypeVar("T")
Natural = Annotated[int, msgspec.Meta(ge=0)]


class Struct(msgspec.Struct, rename="camel", omit_defaults=True):
    """camelCase on the wire. A field that the protocol requires must have no default."""


def convert(raw: Any, kind: type[T], what: str) -> T:
    try:
        # Lua has one kind of table, so Neovim sends an empty object as an empty list.
        return msgspec.convert(raw or {}, kind)
    except (msgspec.ValidationError, UnicodeError) as error:
        problem = str(error).replace("`$.", "`")
        raise UserError(f"Invalid {what}: {problem}.{_choices(kind, problem)}") from None


def _choices(kind: type, problem: str) -> str:
    for field in getattr(msgspec.inspect.type_info(kind), "fields", ()):
        held = getattr(field.type, "type", field.type)
        if isinstance(held, msgspec.inspect.LiteralType) and f"`{field.encode_name}`" in problem:
            return f" Choose from: {', '.join(map(str, held.values))}."
    return ""
