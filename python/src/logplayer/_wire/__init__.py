"""The messages of the wire contract, in a pool of their own. python/generate.py writes the modules."""

from google.protobuf import descriptor_pool, message_factory

_pool = descriptor_pool.DescriptorPool()


def define(descriptor: bytes) -> dict[str, object]:
    """Returns the message classes and enum values of a serialized FileDescriptorProto."""
    file = _pool.AddSerializedFile(descriptor)
    names: dict[str, object] = {}
    for name, message in file.message_types_by_name.items():
        names[name] = message_factory.GetMessageClass(message)
    for enum in file.enum_types_by_name.values():
        names.update((value.name, value.number) for value in enum.values)
    return names
