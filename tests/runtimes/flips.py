"""Changes one field of one built-in record at a time, and looks for a recorded case that notices."""

from collections import defaultdict
from dataclasses import fields, replace
from typing import NamedTuple, get_args

from qarith import QarithError
from qarith.runtimes.builtin import BUILTIN


class Holder(NamedTuple):
    runtime: str
    operator: str
    types: str

    @property
    def record(self):
        return BUILTIN[self.runtime].operators[self.operator][self.types]

    def edited(self, **changes):
        runtime = BUILTIN[self.runtime]
        records = {**runtime.operators[self.operator], self.types: replace(self.record, **changes)}
        return replace(runtime, operators={**runtime.operators, self.operator: records})

    def is_used_by(self, case):
        if self.runtime not in case.outputs:
            return False
        input_type = self.types.partition("->")[0].partition(",")[0]
        return self.operator == "model" or (self.operator in case.operators and input_type in case.types)


def holders():
    """By "Kind.field", the records that have it. Those in which it is not the default come first."""
    found = defaultdict(list)
    for name, runtime in BUILTIN.items():
        for operator, records in runtime.operators.items():
            for types, record in records.items():
                for field in fields(record):
                    is_default = vars(record)[field.name] == field.default
                    found[f"{type(record).__name__}.{field.name}"].append((is_default, Holder(name, operator, types)))
    return {key: [holder for _, holder in sorted(pairs, key=lambda pair: pair[0])] for key, pairs in found.items()}


def other_values(record, name):
    (field,), value = (field for field in fields(record) if field.name == name), vars(record)[name]
    if field.type is bool:
        return [not value]
    options = get_args(field.type) or (max(value // 2, 1), min(2 * value + 1, 2**31 - 1), 1)
    return [option for option in dict.fromkeys([field.default, *options]) if option != value]


def notices(case, holder, edited):
    try:
        return case.departure(holder.runtime, edited) is not None
    except QarithError:
        return True


def witness(key, its_holders, cases):
    """A case whose recorded result is missed once the field is flipped in some record, or None."""
    name, tried = key.partition(".")[2], set()
    for holder in its_holders:
        used = [case for case in cases if holder.is_used_by(case)]
        if not used or (holder.operator, holder.types, holder.record) in tried:
            continue
        tried.add((holder.operator, holder.types, holder.record))
        for value in other_values(holder.record, name):
            edited = holder.edited(**{name: value})
            for case in used:
                if notices(case, holder, edited) and not notices(case, holder, None):
                    return case
    return None
