"""Ways of writing a file on which the runtimes' loaders differ. A runtime's limits say which of them it refuses."""

from collections.abc import Iterator

from qarith.runtimes.limits import Refusal
from qarith.runtimes.lookup import arithmetic_for, route
from qarith.runtimes.record import Runtime
from qarith.tflite import schema
from qarith.tflite.contents import Graph, Tensor
from qarith.tflite.operator_versions import versions_of
from qarith.tflite.reader import builtin_code
from qarith.tflite.stored_tensors import quantization_table

# A trait's name, and a clause that says where the file has it.
Found = Iterator[tuple[str, str]]

_RARE_TYPES = ("string", "variant", "int2", "uint4")


def _quantization_traits(tensor: Tensor) -> Found:
    table, rank = quantization_table(tensor), len(tensor.shape)
    scales, zero_points = len(table.get("scale", ())), len(table.get("zero_point", ()))
    if not scales or table.get("details_type", 0) > 1:
        return
    axis = table["quantized_dimension"]
    if zero_points != scales:
        yield "unequal_zero_points", f"has {scales} scale(s) and {zero_points} zero point(s)"
    if axis < 0 or axis >= rank > 0:
        yield "bad_quantized_dimension", f"has rank {rank} but quantized dimension {axis}"
    elif rank and scales not in (1, tensor.shape[axis]):
        yield "bad_quantized_dimension", f"has {scales} scales for the {tensor.shape[axis]} indices of axis {axis}"


def _tensor_traits(tensor: Tensor, is_read: bool) -> Found:
    stored = tensor.stored
    if tensor.declared_type is not None and tensor.declared_type not in schema.TYPE_CODES:
        yield "unknown_type", f"is of type {tensor.declared_type}"
    if tensor.declared_type in _RARE_TYPES:
        yield "rare_type", f"is of type {tensor.declared_type}"
    if stored.by_offset and is_read:
        yield "buffer_by_offset", "has its data after the flatbuffer"
    is_in_buffer_0 = stored.table.get("buffer") == 0
    if is_in_buffer_0 and tensor.data is not None:
        yield "data_in_buffer_0", "has its data in buffer 0"
    has_empty_buffer = stored.raw is not None and not stored.raw.size and not is_in_buffer_0
    if has_empty_buffer and tensor.data is None and not tensor.unsupported and 0 not in tensor.shape:
        yield "empty_buffer", "has a buffer of no bytes"
    if tensor.variable and tensor.data is not None:
        yield "variable_with_data", "is a variable and has data"
    yield from _quantization_traits(tensor)


def _subgraph_traits(graph: Graph) -> Found:
    read = {*graph.outputs, *(index for operator in graph.operators for index in operator.inputs)}
    for index, tensor in enumerate(graph.tensors):
        for trait, clause in _tensor_traits(tensor, index in read):
            yield trait, f"{graph.label(index)} {clause}"
    for position, operator in enumerate(graph.operators):
        if operator.name not in schema.OPERATOR_CODES:
            continue
        if operator.version not in versions_of(operator.name):
            yield "unknown_operator_code", f"operator {position} ({operator.name}) has version {operator.version}"
        if operator.custom_options is not None:
            yield "builtin_with_custom_options", f"operator {position} ({operator.name}) has custom options"
        if operator.options.get("quant_spec"):
            yield "quant_spec", f"operator {position} ({operator.name}) has the option quant_spec"


def _file_traits(graph: Graph) -> Found:
    table = graph.stored_file.table
    if (version := table.get("version", schema.VERSION)) != schema.VERSION:
        yield "other_schema_version", f"the file has schema version {version}, not {schema.VERSION}"
    for code in table.get("operator_codes", ()):  # Those that no operator uses.
        name = schema.OPERATOR_NAMES.get(builtin_code(code))
        if name == "CUSTOM" and "custom_code" in code:
            continue
        if name in (None, "CUSTOM") or code["version"] not in versions_of(name):
            yield (
                "unknown_operator_code",
                f"the file lists operator {builtin_code(code)}, version {code['version']}",
            )
    if any(signature.stored.table and "signature_key" not in signature.stored.table for signature in graph.signatures):
        yield "signature_without_key", "a signature has no key"


def file_traits(graph: Graph) -> dict[str, str]:
    """Each trait that the file has, with a clause on its first occurrence. The loaders check every subgraph."""
    found = list(_file_traits(graph))
    for number, subgraph in enumerate(graph.subgraphs):
        place = f"in subgraph {number}, " if number else ""
        found += [(trait, place + clause) for trait, clause in _subgraph_traits(subgraph)]
    return dict(reversed(found))


def check_loadable(graph: Graph, runtime: Runtime) -> None:
    """Raise UnsupportedError if the runtime's loader refuses the file, or misreads it."""
    arithmetic_for(runtime, "model", ".tflite")
    for trait, clause in file_traits(graph).items():
        if trait == "bad_quantized_dimension":  # Saved records hold this one as a field.
            detail = f"whose {clause}"
            arithmetic_for(runtime, "model", ".tflite", detail, lambda record: not record.checks_quantized_dimension)
        try:
            route(runtime, "model", ".tflite", **{trait: True})
        except Refusal as refusal:
            raise Refusal(f"{clause}, and {refusal}", refusal.limit) from None
