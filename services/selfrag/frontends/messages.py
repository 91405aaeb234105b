"""The JSON form of the API's messages, which is the same in every frontend."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from google.protobuf.message import Message


def to_json(message: "Message") -> dict[str, Any]:
    """Apply the protobuf JSON mapping, with snake_case names and with default values included."""
    from google.protobuf.json_format import MessageToDict  # Imported late, to keep `selfrag --help` quick.

    return MessageToDict(message, preserving_proto_field_name=True, always_print_fields_with_no_presence=True)
