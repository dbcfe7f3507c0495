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
        raise UserError(f"Invalid {what}: {str(error).replace('`$.', '`')}.") from None
