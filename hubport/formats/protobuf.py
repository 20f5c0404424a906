"""Protobuf messages from a table of their fields, with no generated code."""

from collections.abc import Mapping
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory


class Schema:
    """Each field of a message is `name:number:type`, and `*` marks the type of a repeated one."""

    def __init__(self, messages: Mapping[str, str]) -> None:
        self._pool = descriptor_pool.DescriptorPool()
        self._pool.AddSerializedFile(_described(messages).SerializeToString())

    def parse(self, message: str, data: bytes) -> Any:
        """Raises protobuf's `DecodeError`."""
        descriptor = self._pool.FindMessageTypeByName(message)
        return message_factory.GetMessageClass(descriptor).FromString(data)


def _described(messages: Mapping[str, str]) -> descriptor_pb2.FileDescriptorProto:
    field_type = descriptor_pb2.FieldDescriptorProto
    # proto2 would hand over a string that is not UTF-8 as bytes.
    file = descriptor_pb2.FileDescriptorProto(name="schema.proto", syntax="proto3")
    for message, fields in messages.items():
        declared = file.message_type.add(name=message)
        for name, number, kind in (field.split(":") for field in fields.split()):
            label = field_type.LABEL_REPEATED if kind[0] == "*" else field_type.LABEL_OPTIONAL
            field = declared.field.add(name=name, number=int(number), label=label)
            if label == field_type.LABEL_OPTIONAL:  # so that a zero differs from no value
                field.proto3_optional, field.oneof_index = True, len(declared.oneof_decl)
                declared.oneof_decl.add(name=f"_{name}")
            if (kind := kind.lstrip("*")) in messages:
                field.type, field.type_name = field_type.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = field_type.Type.Value(f"TYPE_{kind.upper()}")
    return file
