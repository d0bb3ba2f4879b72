"""Protobuf classes in a private pool and package, so that they never clash with TensorFlow's."""

from collections.abc import Mapping, Sequence
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory


def message_class(root: str, messages: Mapping[str, Sequence[str]]) -> Any:
    """Build proto2 messages whose fields, numbered from 1, are given as "label type name"."""
    file = descriptor_pb2.FileDescriptorProto(name="tfrec.proto", package="tfrec")
    for name in messages:
        _fill(file.message_type.add(name=name), messages)
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(file.SerializeToString())
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(f"tfrec.{root}"))


def _fill(message: Any, messages: Mapping[str, Sequence[str]]) -> None:
    field_type: Any = descriptor_pb2.FieldDescriptorProto
    for number, (label, type_name, name) in enumerate(map(str.split, messages[message.name]), 1):
        field = message.field.add(name=name, number=number)
        field.label = getattr(field_type, f"LABEL_{label.replace('oneof', 'optional').upper()}")
        if label == "oneof":
            field.oneof_index = 0
            if not message.oneof_decl:
                message.oneof_decl.add(name="kind")
        if type_name in messages:
            field.type, field.type_name = field_type.TYPE_MESSAGE, f".tfrec.{type_name}"
        else:
            field.type = getattr(field_type, f"TYPE_{type_name.upper()}")
            field.options.packed = label == "repeated" and type_name != "bytes"
