"""The few of TensorFlow's protobuf messages that hubport reads, with only the fields it needs."""

from collections.abc import Mapping
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from hubport.formats.source_file import SourceFile

STRING = 7
DTYPES = {
    1: "float32",
    2: "float64",
    3: "int32",
    4: "uint8",
    5: "int16",
    6: "int8",
    8: "complex64",
    9: "int64",
    10: "bool",
    14: "bfloat16",
    17: "uint16",
    18: "complex128",
    19: "float16",
    22: "uint32",
    23: "uint64",
}

# A field is `name:number:type`, with `*` if it repeats. A map is a list of entries, as on the wire.
_MESSAGES = {
    "Dimension": "size:1:int64",
    "Shape": "dim:2:*Dimension",
    "Extent": "start:1:int64 length:2:int64",
    "Slice": "extent:1:*Extent",
    "BundleHeader": "num_shards:1:int32 endianness:2:int32",
    "BundleEntry": """dtype:1:int32 shape:2:Shape shard_id:3:int32 offset:4:int64 size:5:int64
        crc32c:6:fixed32 slices:7:*Slice""",
    "Tensor": """dtype:1:int32 shape:2:Shape content:4:bytes float_val:5:*float
        double_val:6:*double int_val:7:*int32 string_val:8:*bytes int64_val:10:*int64
        bool_val:11:*bool half_val:13:*int32 uint32_val:16:*uint32 uint64_val:17:*uint64""",
    "NamedFunction": "name:1:string",
    "Attr": "s:2:bytes i:3:int64 f:4:float b:5:bool tensor:8:Tensor func:10:NamedFunction",
    "AttrEntry": "key:1:string value:2:Attr",
    "Node": "name:1:string op:2:string input:3:*string attr:5:*AttrEntry",
    "Signature": "name:1:string",
    "Function": "signature:1:Signature node_def:3:*Node",
    "Library": "function:1:*Function",
    "Graph": "node:1:*Node library:2:Library",
    "Edge": "node_id:1:int32 local_name:2:string",
    "MetaInfo": "tags:4:*string",
    "TensorInfo": "name:1:string",
    "TensorEntry": "key:1:string value:2:TensorInfo",
    "SignatureDef": "outputs:2:*TensorEntry",
    "SignatureEntry": "key:1:string value:2:SignatureDef",
    "MetaGraph": "meta_info_def:1:MetaInfo graph_def:2:Graph signature_def:5:*SignatureEntry",
    "SavedModel": "meta_graphs:2:*MetaGraph",
    "SavedValue": "full_name:2:string checkpoint_key:3:string",
    "Slot": "slot_name:2:string",
    "Trackable": "children:1:*Edge attributes:2:*SavedValue slot_variables:3:*Slot",
    "Trackables": "nodes:1:*Trackable",
}


def _pool_of(messages: Mapping[str, str]) -> descriptor_pool.DescriptorPool:
    """Describes the messages to protobuf, so that they need no generated code."""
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
    (pool := descriptor_pool.DescriptorPool()).AddSerializedFile(file.SerializeToString())
    return pool


_POOL = _pool_of(_MESSAGES)


def parse(message: str, data: bytes, file: SourceFile) -> Any:
    """`data`, which came from `file`, as the message of that name."""
    kind = message_factory.GetMessageClass(_POOL.FindMessageTypeByName(message))
    try:
        return kind.FromString(data)
    except DecodeError as error:
        raise file.damaged(f"its {message} message cannot be parsed") from error
