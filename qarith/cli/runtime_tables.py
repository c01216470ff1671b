"""The runtime records, for reading."""

from dataclasses import dataclass
from typing import Any

from qarith import runtimes
from qarith._support.wording import grouped
from qarith.report import Document, Showable, Table, Text
from qarith.runtimes import Runtime


class RuntimeList(Showable):
    def document(self) -> Document:
        rows = [[record["name"], record["summary"], record["version"]] for record in self.to_dict()["runtimes"]]
        advice = (
            "Which LiteRT is yours? Look at experimental_op_resolver_type where you make the Interpreter:\n"
            "litert_xnnpack if it is not given, litert_opt for BUILTIN_WITHOUT_DEFAULT_DELEGATES, and litert_ref\n"
            "for BUILTIN_REF. "
            "Or let the data tell: qarith verify MODEL --input X --got Y"
        )
        return Document("Runtimes", [Table("", ("name", "stands for", "checked against"), rows), Text(advice)])

    def to_dict(self) -> dict[str, Any]:
        return {"runtimes": [runtimes.get(name).to_dict() for name in runtimes.names()]}


@dataclass(frozen=True)
class RuntimeSheet(Showable):
    runtime: Runtime

    def document(self) -> Document:
        rows = [
            [operator, " | ".join(types), ", ".join(f"{field}={value}" for field, value in vars(record).items())]
            for operator, records in self.runtime.operators.items()
            for types, record in grouped(records)
        ]
        blocks = Text(f"Checked against {self.runtime.version}."), Table("", ("operator", "types", "arithmetic"), rows)
        return Document(f"{self.runtime.name}: {self.runtime.summary}", blocks)

    def to_dict(self) -> dict[str, Any]:
        return self.runtime.to_dict()
