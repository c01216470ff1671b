"""The fields of each table of a .tflite file: where they lie, their types and their defaults."""

import re
from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple

import flatbuffers
import tflite
from flatbuffers import number_types

from qarith.tflite import schema

TEXT, UNION = "text", "union"
NUMBER_TYPES = {
    "?": number_types.BoolFlags,
    "b": number_types.Int8Flags,
    "B": number_types.Uint8Flags,
    "i": number_types.Int32Flags,
    "I": number_types.Uint32Flags,
    "q": number_types.Int64Flags,
    "Q": number_types.Uint64Flags,
    "f": number_types.Float32Flags,
}


class Field(NamedTuple):
    """`type` is a character of the `struct` module, TEXT, UNION, or the name of a table."""

    slot: int
    type: str
    is_list: bool = False
    default: Any = None


# In the order of the slots. These are stated here because the `tflite` package lacks their newer fields.
_STRUCTURE = {
    "Model": "version:I operator_codes:[OperatorCode] subgraphs:[SubGraph] description:text buffers:[Buffer]"
    " metadata_buffer:[i] metadata:[Metadata] signature_defs:[SignatureDef]"
    " external_buffer_groups:[ExternalBufferGroup] external_buffers:[ExternalBuffer]",
    "OperatorCode": "deprecated_builtin_code:b custom_code:text version:i=1 builtin_code:i",
    "SubGraph": "tensors:[Tensor] inputs:[i] outputs:[i] operators:[Operator] name:text debug_metadata_index:i=-1",
    "Buffer": "data:[B] offset:Q size:Q",
    "Metadata": "name:text buffer:I",
    "SignatureDef": "inputs:[TensorMap] outputs:[TensorMap] signature_key:text deprecated_tag:text subgraph_index:I",
    "TensorMap": "name:text tensor_index:I",
    "ExternalBufferGroup": "name:text",
    "ExternalBuffer": "id:I group:I offset:Q length:Q packing:text",
    "Operator": "opcode_index:I inputs:[i] outputs:[i] builtin_options_type:B builtin_options:union custom_options:[B]"
    " custom_options_format:b mutating_variable_inputs:[?] intermediates:[i] large_custom_options_offset:Q"
    " large_custom_options_size:Q builtin_options_2_type:B builtin_options_2:union debug_metadata_index:i=-1",
    "Tensor": "shape:[i] type:b buffer:I name:text quantization:QuantizationParameters is_variable:?"
    " sparsity:SparsityParameters shape_signature:[i] has_rank:? variant_tensors:[VariantSubType] external_buffer:I",
    "VariantSubType": "shape:[i] type:b has_rank:?",
    "QuantizationParameters": "min:[f] max:[f] scale:[f] zero_point:[q] details_type:B details:union"
    " quantized_dimension:i",
    "CustomQuantization": "custom:[B]",
    "BlockwiseQuantization": "scales:i zero_points:i block_size:i block_shape:[i]",
    "MultiAxisQuantization": "scales:i zero_points:i block_size:i quantized_dimensions:[i]",
    "SparsityParameters": "traversal_order:[i] block_map:[i] dim_metadata:[DimensionMetadata]",
    "DimensionMetadata": "format:b dense_size:i array_segments_type:B array_segments:union array_indices_type:B"
    " array_indices:union",
    "Int32Vector": "values:[i]",
    "Uint16Vector": "values:[H]",
    "Uint8Vector": "values:[B]",
    "StablehloCaseOptions": "branch_subgraph_indices:[i]",
}
_NEWER_OPTIONS = {"FullyConnectedOptions": {"quant_spec": Field(5, "B", is_list=True)}}
_INDEX_VECTORS = {1: "Int32Vector", 2: "Uint16Vector", 3: "Uint8Vector"}
# For each field that is a union, the table that each value of the field `<name>_type` stands for.
UNIONS = schema.OPTIONS_UNIONS | {
    "details": {1: "CustomQuantization", 2: "BlockwiseQuantization", 3: "MultiAxisQuantization"},
    "array_segments": _INDEX_VECTORS,
    "array_indices": _INDEX_VECTORS,
}


def _stated_field(slot: int, statement: str) -> Field:
    kind, _, default = statement.partition("=")
    if len(kind) == 1:
        return Field(slot, kind, default=False if kind == "?" else int(default or 0))
    return Field(slot, kind.strip("[]"), is_list=kind.startswith("["))


class _Listener(flatbuffers.Builder):
    """The generated code describes a field only by the calls that write it. This builder notes them."""

    field = Field(0, TEXT)

    def PrependSlot(self, flags: Any, slot: int, value: Any, default: Any) -> None:
        kind = next(kind for kind, known in NUMBER_TYPES.items() if known is flags)
        self.field = Field(slot, kind, default=flags.py_type(default))

    def PrependUOffsetTRelativeSlot(self, slot: int, value: int, default: int) -> None:
        self.field = Field(slot, TEXT)

    def StartVector(self, item_bytes: int, count: int, alignment: int) -> None:
        self.field = Field(self.field.slot, {1: "B", 4: "i", 8: "q"}[item_bytes], is_list=True)


def _generated_field(table: str, name: str) -> Field:
    functions, listener = vars(tflite), _Listener(0)
    functions[f"{table}Add{name}"](listener, 0)
    if start_list := functions.get(f"{table}Start{name}Vector"):
        start_list(listener, 0)
    # Those calls give the size of a list's items alone, and one list of the options holds floats.
    return listener.field._replace(type="f") if name == "Boundaries" else listener.field


@cache
def layout(table: str) -> Mapping[str, Field]:
    """A table's fields by their names in the schema."""
    if table in _STRUCTURE:
        entries = [entry.split(":") for entry in _STRUCTURE[table].split()]
        return {name: _stated_field(slot, statement) for slot, (name, statement) in enumerate(entries)}
    adder = f"{table}Add"
    names = [name.removeprefix(adder) for name in vars(tflite) if name.startswith(adder)]
    fields = {re.sub(r"(?<!^)(?=[A-Z])", "_", name).lower(): _generated_field(table, name) for name in names}
    return fields | _NEWER_OPTIONS.get(table, {})


def default_options(table: str) -> dict[str, Any]:
    """What an options table says when the file sets none of its fields."""
    return {name: () if field.is_list else field.default for name, field in layout(table).items()}
