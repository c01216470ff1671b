"""The pools."""

from dataclasses import replace
from typing import Any

from qarith import ops
from qarith.tflite.forms.form import Form, Writing
from qarith.tflite.forms.options import FUSED, WINDOW, Pair


class Pooling(Form):
    def written_options(self, writing: Writing) -> dict[str, Any]:
        given = writing.arguments
        stride = given["size"] if given["stride"] is None else given["stride"]
        return super().written_options(replace(writing, arguments={**given, "stride": stride}))


_OPTIONS = FUSED | WINDOW | {"size": Pair("filter_height", "filter_width")}
FORMS = (
    Pooling("AVERAGE_POOL_2D", ops.average_pool_2d, options=_OPTIONS),
    Pooling("MAX_POOL_2D", ops.max_pool_2d, options=_OPTIONS),
)
