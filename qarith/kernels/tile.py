"""The innermost block of every product: the sums of a few rows and panels, held in vector registers."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from qarith.kernels.inner_steps import INNER_STEPS, PANEL
from qarith.kernels.lane_type import I64, LANES, shuffle, splat
from qarith.kernels.lanes import address

# x86 interleaves two vectors of int16 within each half, so a depthwise tile's sums are for the units in this order.
WOVEN = (0, 1, 2, 3, 8, 9, 10, 11, 4, 5, 6, 7, 12, 13, 14, 15)


class Tiling(NamedTuple):
    """The products of `span` steps, whose activations lie side by side, are added before they are widened."""

    rows: int
    panels: int
    span: int = 1


class Tile:
    """Writes the IR. Every unit of a row reads the same activations. Arrays are taken as flat."""

    def __init__(self, tiling: Tiling, context: Any, builder: Any, signature: Any, values: Any) -> None:
        self.tiling, self.context, self.builder = tiling, context, builder
        (x, starts, matrix, out, self.pitch), kinds = values[:5], signature.args
        self.arrays = {"x": (kinds[0], x), "starts": (kinds[1], starts), "out": (kinds[3], out)}
        fields = zip(kinds[2], cgutils.unpack_tuple(builder, matrix), strict=True)
        self.arrays.update(zip(kinds[2].fields, fields, strict=True))
        self.staged = kinds[0].dtype
        self.inner_step, self.group = INNER_STEPS[self.staged], 32 // self.staged.bitwidth
        self.is_float = self.staged == types.float32
        self.add = builder.fadd if self.is_float else builder.add
        self.zeros = ir.VectorType(ir.FloatType() if self.is_float else ir.IntType(32), PANEL)(None)

    def index(self, major: Any, stride: Any, minor: Any) -> Any:
        return self.builder.add(self.builder.mul(major, stride), minor)

    def after(self, position: Any, distance: int) -> Any:
        return self.builder.add(position, I64(distance))

    def pointer(self, name: str, at: Any, count: int) -> Any:
        first = address(self.context, self.builder, *self.arrays[name], at, I64(count))
        vector = ir.VectorType(self.context.get_value_type(self.arrays[name][0].dtype), count)
        return self.builder.bitcast(first, vector.as_pointer())

    def load(self, name: str, at: Any, count: int) -> Any:
        return self.builder.load(self.pointer(name, at, count), align=1)

    def position(self, name: str, at: Any) -> Any:
        return self.builder.bitcast(self.load(name, at, 1), I64)

    def word(self, at: Any) -> Any:
        """32 bits of activations, in every lane."""
        return splat(self.builder, self.builder.bitcast(self.load("x", at, self.group), self.zeros.type.element), PANEL)

    def weights(self, panel: Any, step: Any) -> Any:
        kind, panels = self.arrays["panels"]
        steps = self.builder.extract_value(self.context.make_array(kind)(self.context, self.builder, panels).shape, 1)
        line = self.index(panel, steps, step)
        return self.load("panels", self.builder.mul(line, I64(PANEL * self.group)), PANEL * self.group)

    def factors(self, starts: list[Any], panels: list[Any], step: Any) -> Iterator[list[Any]]:
        """What the inner step takes, for each row and then each panel."""
        offset, aheads = self.position("offsets", step), range(self.tiling.span)
        weights = [[self.weights(panel, self.after(step, ahead)) for ahead in aheads] for panel in panels]
        for start in starts:
            first = self.builder.add(start, offset)
            x = [
                [self.word(self.after(first, ahead * self.group + at)) for at in self.inner_step.words]
                for ahead in aheads
            ]
            for own in weights:
                yield [factor for ahead in aheads for factor in (own[ahead], *x[ahead])]

    def in_order(self, sums: list[Any]) -> list[Any]:
        """One row's."""
        return sums

    def write(self, first_row: Any, first_panel: Any, first_step: Any, last_step: Any) -> None:
        builder, tiling = self.builder, self.tiling
        rows = [self.after(first_row, row) for row in range(tiling.rows)]
        panels = [self.after(first_panel, panel) for panel in range(tiling.panels)]
        starts = [self.position("starts", row) for row in rows]
        initial = [self.word(start) if self.staged == types.uint8 else self.zeros for start in starts]
        sums = [cgutils.alloca_once_value(builder, value) for value in initial for _ in panels]
        with _counting(builder, first_step, last_step, tiling.span) as step:
            for total, factors in zip(sums, self.factors(starts, panels, step), strict=True):
                if len(sums) == 1 and not self.is_float:  # A lone sum would wait for each multiplication.
                    grown = self.add(builder.load(total), self.inner_step.add_products(builder, self.zeros, *factors))
                else:
                    grown = self.inner_step.add_products(builder, builder.load(total), *factors)
                builder.store(grown, total)

        units = [builder.mul(panel, I64(PANEL)) for panel in panels]
        biases, totals = [self.load("bias", unit, PANEL) for unit in units], map(builder.load, sums)
        for row in rows:
            for unit, base, part in zip(units, biases, self.in_order([next(totals) for _ in panels]), strict=True):
                target = self.pointer("out", self.index(row, self.pitch, unit), PANEL)
                if base.type != part.type:
                    begins = builder.icmp_signed("==", first_step, I64(0))
                    base = builder.select(begins, base, builder.load(target, align=1))
                    part = builder.sext(part, base.type)
                builder.store(self.add(base, part), target, align=1)


class DepthwiseTile(Tile):
    """Each unit reads an activation of its own. A step of integers is two taps, with an offset for each."""

    def factors(self, starts: list[Any], panels: list[Any], step: Any) -> Iterator[list[Any]]:
        taps = [self.position("offsets", self.index(step, I64(self.group), I64(tap))) for tap in range(self.group)]
        weights = [self.weights(panel, step) for panel in panels]
        lanes = list(range(LANES)) if self.is_float else [tap + unit for unit in WOVEN for tap in (0, LANES)]
        size = PANEL * self.group
        for start in starts:
            first = self.index(panels[0], I64(PANEL), start)
            x = [self.load("x", self.builder.add(first, tap), LANES) for tap in taps]
            for at, own in enumerate(weights):
                yield [own, shuffle(self.builder, x[0], x[-1], lanes[at * size : (at + 1) * size])]

    def in_order(self, sums: list[Any]) -> list[Any]:
        if self.is_float:
            return sums
        lanes = [WOVEN.index(unit) for unit in range(LANES)]
        return [shuffle(self.builder, sums[0], sums[-1], lanes[at : at + PANEL]) for at in range(0, LANES, PANEL)]


@contextmanager
def _counting(builder: Any, first: Any, stop: Any, stride: int) -> Iterator[Any]:
    """A loop over the whole strides from `first` to `stop`. Unrolling it would cost time to compile and gain none."""
    test, inside, after = (builder.append_basic_block() for _ in range(3))
    counter = cgutils.alloca_once_value(builder, first)
    builder.branch(test)
    builder.position_at_end(test)
    at = builder.load(counter)
    following = builder.add(at, I64(stride), flags=["nsw"])
    builder.cbranch(builder.icmp_signed("<=", following, stop), inside, after)
    builder.position_at_end(inside)
    yield at
    builder.store(following, counter)
    module = builder.module
    hints = ir.MDValue(module, [module.add_metadata(["llvm.loop.unroll.disable"])], name=str(len(module.metadata)))
    hints.operands = (hints, *hints.operands)
    builder.branch(test).set_metadata("llvm.loop", hints)
    builder.position_at_end(after)


def make_tiles(tiling: Tiling, kind: type[Tile] = Tile) -> Any:
    """An intrinsic that covers as much of a range of rows and of panels as whole tiles can, and gives the next panel.

    It sums a range of steps and adds the bias. A 64-bit sum may go on from what `out` holds, with later steps.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        tile = kind(tiling, context, builder, signature, values)
        rows, panels, steps = (cgutils.unpack_tuple(builder, bounds) for bounds in values[5:])
        builder.assume(builder.icmp_signed("<=", tile.after(steps[0], tiling.span), steps[1]))
        with _counting(builder, *panels, tiling.panels) as panel, _counting(builder, *rows, tiling.rows) as row:
            tile.write(row, panel, *steps)
        return builder.sub(panels[1], builder.urem(builder.sub(panels[1], panels[0]), I64(tiling.panels)))

    @intrinsic
    def tiles(
        typing: Any, x: Any, starts: Any, matrix: Any, out: Any, pitch: Any, rows: Any, panels: Any, steps: Any
    ) -> Any:
        bounds = types.UniTuple(types.int64, 2)
        return types.int64(x, starts, matrix, out, types.int64, bounds, bounds, bounds), generate

    return tiles
