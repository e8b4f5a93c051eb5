"""Protobuf messages that are declared at run time, in a private descriptor pool.

Generated code breaks when protobuf releases, and a private pool cannot clash with another tool's
own definitions.
"""

from collections.abc import Mapping
from typing import Any, cast

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory


def declare(package: str, schema: Mapping[str, Mapping[int, str]], *names: str) -> list[Any]:
    """The classes of the messages `names`.

    `schema` gives each message's fields by number, as "type name". `*` repeats a field. Every
    field has explicit presence.
    """
    field = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(
        name=f"{package}.proto", package=package, syntax="proto2"
    )
    for message_name, fields in schema.items():
        message = file.message_type.add(name=message_name)
        for number, declaration in fields.items():
            kind, name = declaration.lstrip("*").split()
            repeated = declaration.startswith("*")
            label = field.LABEL_REPEATED if repeated else field.LABEL_OPTIONAL
            entry = message.field.add(name=name, number=number, label=label)
            if kind in schema:
                entry.type, entry.type_name = field.TYPE_MESSAGE, f".{package}.{kind}"
            else:
                entry.type = field.Type.Value(f"TYPE_{kind.upper()}")
            if repeated and kind == "double":
                entry.options.packed = True
    pool, module = descriptor_pool.DescriptorPool(), cast(Any, message_factory)
    pool.Add(file)
    # Protobuf 3 has only the method, and the newest releases only the function.
    make = getattr(module, "GetMessageClass", None) or module.MessageFactory(pool).GetPrototype
    return [make(pool.FindMessageTypeByName(f"{package}.{name}")) for name in names]
