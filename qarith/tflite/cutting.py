"""Parts of a model, as models."""

from dataclasses import replace
from typing import Any

from qarith.errors import DomainError
from qarith.tflite.contents import ABSENT, Graph


def up_to(model: Graph, position: int) -> Graph:
    """The outputs are the model's own as far as they are computed, and then what the operators left out would read."""
    kept, dropped = model.operators[:position], model.operators[position:]
    computed = {index for operator in kept for index in operator.outputs if not model.tensors[index].unsupported}
    wanted = [*model.outputs, *(index for operator in dropped for index in operator.inputs)]
    outputs = tuple(index for index in dict.fromkeys(wanted) if index in computed)
    if not outputs:
        raise DomainError(f"nothing that the first {position} operators compute is used by the rest")
    return replace(model, operators=kept, outputs=outputs, signatures=())


def extracted(model: Graph, position: int, outputs: int) -> Graph:
    """One operator, with the tensors that it uses and its first `outputs`. What others compute becomes input."""
    operator = model.operators[position]
    used = dict.fromkeys(i for i in (*operator.inputs, *operator.outputs, *operator.intermediates) if i != ABSENT)
    moved = {old: new for new, old in enumerate(used)} | {ABSENT: ABSENT}
    lists: Any = {
        key: tuple(moved[i] for i in getattr(operator, key)) for key in ("inputs", "outputs", "intermediates")
    }
    tensors = tuple(model.tensors[index] for index in used)
    read = [index for index in dict.fromkeys(lists["inputs"]) if index != ABSENT]
    fed = tuple(index for index in read if tensors[index].data is None and not tensors[index].variable)
    return Graph(tensors, (replace(operator, **lists),), fed, lists["outputs"][:outputs])
