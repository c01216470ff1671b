"""The integer LSTMs."""

from dataclasses import replace

from qarith._support.arguments import Array
from qarith.plans.integer_lstm import IntegerLstm, Peephole
from qarith.recipes import steps_of
from qarith.recipes.elementwise import activated
from qarith.recipes.layer_norm import normalized
from qarith.recipes.recipe import Recipe, identifier
from qarith.recipes.rescale import offset_and_clamped, rescaled
from qarith.recipes.weighted import accumulated


class _Writer:
    def __init__(self, recipe: Recipe, plan: IntegerLstm, x: Array, output: Array, cell: Array) -> None:
        self.recipe, self.plan = recipe, plan
        self.leading = dict(zip("tn" if plan.time_major else "nt", x.shape[:2], strict=True))
        self.depth, self.outputs, self.cells = x.shape[2], output.shape[1], cell.shape[1]
        for name, array in (("x", x), ("state_output", output), ("state_cell", cell)):
            recipe.operand(name, array.shape)

    def _at(self, name: str, channel: str, time: str = "t") -> str:
        return f"{name}[{', '.join(time if index == 't' else index for index in self.leading)}, {channel}]"

    def _previous(self, name: str, width: int, at_rest: int) -> str:
        self.recipe.over(**self.leading, c=width)
        start = f"state_{name}[n, c]" if self.plan.keeps_state else at_rest
        expression = f"{self._at(name, 'c', 't - 1')} if t else {start}"
        return self.recipe.let(f"last_{name}", expression, "as the step before left it")

    def _peephole(self, name: str, cell: str, peephole: Peephole) -> str:
        recipe, count = self.recipe, peephole.weights.size
        weights = recipe.constant(f"{name}_peephole_weights", peephole.weights, "the weights of the cell's term")
        place, covered = "c", count
        if self.plan.time_major:
            place, covered = f"({self.cells} * n + c)", count * self.leading["n"]
        weight = f"{weights}[{place} % {count}]" if self.plan.time_major else f"{weights}[c]"
        term = rescaled(recipe, f"({weight} * {cell})", peephole.rescale, f"{name}_peephole")
        return recipe.let(f"{name}_peephole_term", f"({term}) if {place} < {covered} else 0")

    def gate(self, name: str, cell: str) -> str:
        recipe, plan, gate = self.recipe, self.plan, self.plan.gates[name]
        total = accumulated(recipe, gate.input, self._at("x", "k"), {"k": self.depth}, f"{name}_input_", f"{name}_bias")
        input_acc = recipe.stage(f"{name}.input_acc", total)
        total = accumulated(
            recipe, gate.recurrent, self._at("last_output", "k"), {"k": self.outputs}, f"{name}_recurrent_"
        )
        recurrent_acc = recipe.stage(f"{name}.recurrent_acc", total)
        if plan.joint_accumulator:
            total = rescaled(recipe, f"wrap({input_acc} + {recurrent_acc}, 32)", gate.input_rescale, f"{name}_input")
        else:
            term = rescaled(recipe, input_acc, gate.input_rescale, f"{name}_input")
            first = recipe.stage(f"{name}.input", f"saturate({term}, 16)")
            term = rescaled(recipe, recurrent_acc, gate.recurrent_rescale, f"{name}_recurrent")
            second = recipe.let(
                f"{name}_recurrent_term", f"saturate({term}, 16)" if plan.saturates_recurrent_term else term
            )
            total = f"{first} + {second}"
        total = recipe.stage(f"{name}.recurrent", f"saturate({total}, 16)")
        if gate.peephole is not None:
            total = recipe.stage(
                f"{name}.peephole", f"saturate({total} + {self._peephole(name, cell, gate.peephole)}, 16)"
            )
        if gate.layer_norm is not None:
            stage = f"{name}.layer_norm"
            total = recipe.stage(stage, normalized(recipe, total.partition("[")[0], gate.layer_norm, stage))
        return recipe.stage(f"{name}.activation", activated(recipe, total, gate.activation, f"{identifier(name)}_"))

    def write(self) -> None:
        recipe, plan = self.recipe, self.plan
        self._previous("output", self.outputs, plan.gates["forget_gate"].recurrent.input_zero_point)
        last_cell = self._previous("cell", self.cells, 0)
        gates = {name: self.gate(name, last_cell) for name in plan.gates if name != "output_gate"}
        forget = gates["forget_gate"]
        term = rescaled(recipe, f"({forget} * {last_cell})", plan.forget_rescale, "cell_forget")
        kept = recipe.let("kept", f"saturate({term}, 16)")
        update = f"({gates.get('input_gate', f'(32767 - {forget})')} * {gates['cell_gate']})"
        term = rescaled(recipe, update, plan.update_rescale, "cell_update")
        added = recipe.let("added", f"saturate({term}, 16)" if plan.saturates_cell_update else term)
        cell = recipe.stage("cell", "clamp({} + {}, {}, {})".format(kept, added, *plan.cell_range))
        opening = self.gate("output_gate", cell)
        squashed = recipe.let("squashed", activated(recipe, cell, plan.cell_activation, "cell_"))
        value = recipe.let("opened", rescaled(recipe, f"({opening} * {squashed})", plan.hidden.rescale, "hidden"))
        output = recipe.stage("hidden", offset_and_clamped(value, plan.hidden))
        if plan.projection is not None and plan.projection_output is not None:
            recipe.over(**self.leading, c=self.outputs)
            total = accumulated(recipe, plan.projection, self._at("hidden", "k"), {"k": self.cells}, "projection_")
            rescale, place = plan.projection_output.rescale, ""
            if rescale.vector and plan.time_major:  # The rows of a step are one run.
                rescale = replace(rescale, vector=replace(rescale.vector, run=self.leading["n"] * self.outputs))
                place = f"{self.outputs} * n + c"
            term = rescaled(recipe, recipe.stage("projection_acc", total), rescale, "output", place)
            output = offset_and_clamped(recipe.let("projected", term), plan.projection_output)
        recipe.stage("output", output)


@steps_of(IntegerLstm)
def _integer_lstm(recipe: Recipe, plan: IntegerLstm, x: Array, output: Array, cell: Array) -> None:
    _Writer(recipe, plan, x, output, cell).write()
