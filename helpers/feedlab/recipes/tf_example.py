"""A TFRecord's payload, the protobuf message `tf.train.Example`, and its checksum."""

from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

import google_crc32c
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format
from google.protobuf.message import DecodeError

Record = dict[str, list[Any]]

_SCHEMA = """
name: "example.proto"  syntax: "proto3"
message_type {
  name: "Bytes"
  field { name: "value" number: 1 label: LABEL_REPEATED type: TYPE_BYTES }
}
message_type {
  name: "Floats"
  field { name: "value" number: 1 label: LABEL_REPEATED type: TYPE_FLOAT }
}
message_type {
  name: "Ints"
  field { name: "value" number: 1 label: LABEL_REPEATED type: TYPE_INT64 }
}
message_type {
  name: "Feature"
  oneof_decl { name: "kind" }
  field { name: "bytes" number: 1 type_name: "Bytes" oneof_index: 0 }
  field { name: "floats" number: 2 type_name: "Floats" oneof_index: 0 }
  field { name: "ints" number: 3 type_name: "Ints" oneof_index: 0 }
}
message_type {
  name: "Entry"
  field { name: "key" number: 1 type: TYPE_STRING }
  field { name: "value" number: 2 type_name: "Feature" }
}
message_type {
  name: "Features"
  field { name: "feature" number: 1 label: LABEL_REPEATED type_name: "Entry" }
}
message_type { name: "Example" field { name: "features" number: 1 type_name: "Features" } }
"""


def _example_class() -> Any:
    # A pool of our own: in the default one, TensorFlow's definitions could clash with these.
    pool = descriptor_pool.DescriptorPool()
    pool.Add(text_format.Parse(_SCHEMA, descriptor_pb2.FileDescriptorProto()))
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Example"))


_Example = _example_class()


def masked_crc(content: bytes) -> int:
    crc = google_crc32c.value(content)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def decode(payload: bytes) -> Record:
    """One record's payload as a dict of feature name → list of values."""
    try:
        entries = _Example.FromString(payload).features.feature
    except DecodeError:
        raise ValueError(
            "the payload is not a tf.train.Example. Read it with the schema that wrote it."
        ) from None
    record = {}
    for entry in entries:
        feature = entry.value
        kind = feature.WhichOneof("kind")
        record[entry.key] = getattr(feature, kind).value[:] if kind else []
    return record


def encode(record: Mapping[str, Any]) -> bytes:
    if not isinstance(record, Mapping):
        raise TypeError(f"a record must be a dict of features, not {type(record).__name__}.")
    example = _Example()
    for name, value in record.items():
        if not isinstance(name, str):
            raise TypeError(f"a feature's name must be text, not {name!r}.")
        try:
            _fill(example.features.feature.add(key=name).value, value)
        except (TypeError, ValueError) as error:
            raise ValueError(f"the feature {name!r} cannot be stored: {error}.") from None
    return example.SerializeToString()


def _fill(feature: Any, value: Any) -> None:
    if isinstance(value, memoryview):
        value = value.tobytes()
    if getattr(value, "ndim", 1) > 1:
        raise TypeError(f"it has {value.ndim} axes. Flatten it, and store its shape beside it")
    value = value.tolist() if hasattr(value, "tolist") else value  # NumPy and PyTorch
    values = value if isinstance(value, list | tuple | range) else [value]
    if not values:
        feature.SetInParent()
    elif all(isinstance(v, str | bytes | bytearray | memoryview) for v in values):
        feature.bytes.value.extend(v.encode() if isinstance(v, str) else bytes(v) for v in values)
    elif all(isinstance(v, Integral) for v in values):
        feature.ints.value.extend(int(v) for v in values)
    elif all(isinstance(v, Real) for v in values):
        feature.floats.value.extend(float(v) for v in values)
    else:
        kinds = " and ".join(sorted({type(v).__name__ for v in values}))
        raise TypeError(f"it holds {kinds}. Give a flat list of bytes, text, integers or floats")
