"""The innermost block of every product: the sums of a few rows and panels, held in vector registers."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from qarith.kernels.inner_steps import INNER_STEPS, PANEL
from qarith.kernels.lane_type import I64, LANES, Lanes, shuffle, splat
from qarith.kernels.lanes import address

# x86 interleaves two registers of int16 in blocks of eight, so a depthwise tile's sums are for the units in this order.
WOVEN = [block + half + unit for half in (0, 4) for block in range(0, 2 * PANEL, 8) for unit in range(4)]
# Of one row's widest tile. For split bytes, the weights of so many panels lie side by side at each step: apart, they
# would be as many streams, often in one set of the cache.
WIDE_PANELS = 64 // PANEL


class Tiling(NamedTuple):
    """The products of `span` steps, whose activations lie side by side, are added before they are widened."""

    rows: int
    panels: int
    span: int = 1


class Tile:
    """Writes the IR. Every unit of a row reads the same activations. Arrays are taken as flat."""

    def __init__(self, tiling: Tiling, context: Any, builder: Any, kinds: Any, values: Any) -> None:
        """The first three of `values`, whose types are `kinds`, are the activations, the starts and the matrix."""
        self.tiling, self.context, self.builder = tiling, context, builder
        x, starts, matrix = values[:3]
        self.arrays = {"x": (kinds[0], x), "starts": (kinds[1], starts)}
        fields = zip(kinds[2], cgutils.unpack_tuple(builder, matrix), strict=True)
        self.arrays.update(zip(kinds[2].fields, fields, strict=True))
        kind, panels = self.arrays["panels"]
        self.depth = builder.extract_value(context.make_array(kind)(context, builder, panels).shape, 1)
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
        builder, together = self.builder, I64(WIDE_PANELS if self.staged == types.uint8 else 1)
        group, member = builder.udiv(panel, together), builder.urem(panel, together)
        line = self.index(self.index(group, self.depth, step), together, member)
        return self.load("panels", builder.mul(line, I64(PANEL * self.group)), PANEL * self.group)

    def factors(self, starts: list[Any], panels: list[Any], column: Any, step: Any) -> Iterator[list[Any]]:
        """What the inner step takes, for each row and then each panel."""
        offset, aheads = self.position("offsets", step), range(self.tiling.span)
        for start in starts:
            first = self.builder.add(start, offset)
            x = [
                [self.word(self.after(first, ahead * self.group + at)) for at in self.inner_step.words]
                for ahead in aheads
            ]
            # Weights that were all loaded first would not fit the registers. LLVM merges the loads of later rows.
            for panel in panels:
                own = [self.weights(panel, self.after(step, ahead)) for ahead in aheads]
                yield [factor for ahead in aheads for factor in (own[ahead], *x[ahead])]

    def in_order(self, sums: list[Any]) -> list[Any]:
        """One row's."""
        return sums

    def initial(self, row: Any, start: Any) -> Any:
        if "begun" in self.arrays:
            return self.load("begun", self.builder.mul(row, I64(PANEL)), PANEL)
        return self.word(start) if self.staged == types.uint8 else self.zeros

    def sums(self, rows: list[Any], first_panel: Any, column: Any, steps: Any) -> list[list[Any]]:
        """By row and then by panel. `column` is the channel of the first unit, for a tile whose units each have one."""
        builder, panels = self.builder, [self.after(first_panel, panel) for panel in range(self.tiling.panels)]
        starts = [self.position("starts", row) for row in rows]
        sums = [cgutils.alloca_once_value(builder, value) for value in map(self.initial, rows, starts) for _ in panels]
        with _counting(builder, steps, self.tiling.span) as step:
            for total, factors in zip(sums, self.factors(starts, panels, column, step), strict=True):
                if len(sums) <= 2 and not self.is_float:  # So few sums would wait for each multiplication.
                    grown = self.add(builder.load(total), self.inner_step.add_products(builder, self.zeros, *factors))
                else:
                    grown = self.inner_step.add_products(builder, builder.load(total), *factors)
                builder.store(grown, total)
        totals = map(builder.load, sums)
        return [self.in_order([next(totals) for _ in panels]) for _ in rows]

    def write(self, first_row: Any, first_panel: Any, steps: Any, pitch: Any) -> None:
        builder, first_unit = self.builder, self.builder.mul(first_panel, I64(PANEL))
        rows = [self.after(first_row, row) for row in range(self.tiling.rows)]
        units = [self.after(first_unit, panel * PANEL) for panel in range(self.tiling.panels)]
        sums = self.sums(rows, first_panel, first_unit, steps)
        biases = [self.load("bias", unit, PANEL) for unit in units]
        for row, own in zip(rows, sums, strict=True):
            for unit, base, part in zip(units, biases, own, strict=True):
                target = self.pointer("out", self.index(row, pitch, unit), PANEL)
                if base.type != part.type:
                    begins = builder.icmp_signed("==", steps[0], I64(0))
                    base = builder.select(begins, base, builder.load(target, align=1))
                    part = builder.sext(part, base.type)
                builder.store(self.add(base, part), target, align=1)


class DepthwiseTile(Tile):
    """Each unit reads an activation of its own. A step of integers is two taps, with an offset for each."""

    def factors(self, starts: list[Any], panels: list[Any], column: Any, step: Any) -> Iterator[list[Any]]:
        taps = [self.position("offsets", self.index(step, I64(self.group), I64(tap))) for tap in range(self.group)]
        weights = [self.weights(panel, step) for panel in panels]
        width = len(WOVEN)
        lanes = list(range(width)) if self.is_float else [tap + unit for unit in WOVEN for tap in (0, width)]
        size = PANEL * self.group
        for start in starts:
            first = self.builder.add(start, column)
            x = [self.load("x", self.builder.add(first, tap), width) for tap in taps]
            for at, own in enumerate(weights):
                yield [own, shuffle(self.builder, x[0], x[-1], lanes[at * size : (at + 1) * size])]

    def in_order(self, sums: list[Any]) -> list[Any]:
        if self.is_float:
            return sums
        lanes = [WOVEN.index(unit) for unit in range(len(WOVEN))]
        return [shuffle(self.builder, sums[0], sums[1], lanes[at : at + PANEL]) for at in (0, PANEL)]


@contextmanager
def _counting(builder: Any, bounds: Any, stride: int) -> Iterator[Any]:
    """A loop over the whole strides between two bounds. Unrolling it would cost time to compile and gain none."""
    first, stop = bounds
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
        tile = kind(tiling, context, builder, signature.args, values)
        (_, _, _, out_type, *_), (_, _, _, out, pitch, *ranges) = signature.args, values
        tile.arrays["out"] = out_type, out
        rows, panels, steps = (cgutils.unpack_tuple(builder, bounds) for bounds in ranges)
        builder.assume(builder.icmp_signed("<=", tile.after(steps[0], tiling.span), steps[1]))
        with _counting(builder, panels, tiling.panels) as panel, _counting(builder, rows, tiling.rows) as row:
            tile.write(row, panel, steps, pitch)
        return builder.sub(panels[1], builder.urem(builder.sub(panels[1], panels[0]), I64(tiling.panels)))

    @intrinsic
    def tiles(
        typing: Any, x: Any, starts: Any, matrix: Any, out: Any, pitch: Any, rows: Any, panels: Any, steps: Any
    ) -> Any:
        bounds = types.UniTuple(types.int64, 2)
        return types.int64(x, starts, matrix, out, types.int64, bounds, bounds, bounds), generate

    return tiles


def make_sums(tiling: Tiling, kind: type[Tile]) -> Any:
    """An intrinsic that gives one tile's 32-bit sums with their bias: for each vector of units, that of each row.

    `begun` is None, or has a panel for each row from which its sums start.
    """
    panels_in_vector, vectors = LANES // PANEL, tiling.panels * PANEL // LANES

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        tile, (rows, panel, column, begun) = kind(tiling, context, builder, signature.args, values), values[3:]
        if signature.args[-1] != types.none:
            tile.arrays["begun"] = signature.args[-1], begun
        builder.assume(builder.icmp_signed(">", tile.depth, I64(0)))
        sums, results = tile.sums(cgutils.unpack_tuple(builder, rows), panel, column, (I64(0), tile.depth)), []
        for vector in range(vectors):
            bias = tile.load("bias", tile.index(panel, I64(PANEL), I64(vector * LANES)), LANES)
            parts = (own[vector * panels_in_vector : (vector + 1) * panels_in_vector] for own in sums)
            joined = [builder.add(bias, shuffle(builder, part[0], part[-1], range(LANES))) for part in parts]
            results.append(context.make_tuple(builder, signature.return_type.dtype, joined))
        return context.make_tuple(builder, signature.return_type, results)

    @intrinsic
    def sums_of(typing: Any, x: Any, starts: Any, matrix: Any, rows: Any, panel: Any, column: Any, begun: Any) -> Any:
        result = types.UniTuple(types.UniTuple(Lanes(types.int32), tiling.rows), vectors)
        return result(x, starts, matrix, rows, types.int64, types.int64, begun), generate

    return sums_of
