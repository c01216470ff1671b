"""Has LLVM optimize a kernel once, as a whole, which halves the time to compile it.

Left to itself, Numba optimizes each function that a kernel calls and generates machine code for it, and then does both
again in every caller up the chain.
"""

import gc
from typing import Any

import numba
from llvmlite import binding
from numba.core import codegen, compiler, typed_passes, untyped_passes


class _KernelLibrary(codegen.JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        """One round, without Numba's pruning of reference counts, which a kernel lacks."""
        # LLVM inlines a private function that has one caller, and drops the arguments that any other ignores.
        for function in self._final_module.functions:
            if function.linkage == binding.Linkage.linkonce_odr:
                function.linkage = binding.Linkage.internal
        options = binding.create_pipeline_tuning_options(speed_level=min(int(numba.config.OPT), 2))
        # A kernel's loops are on vectors already, and many take two or three turns.
        options.loop_unrolling = options.loop_interleaving = options.slp_vectorization = False
        options.loop_vectorization = True
        builder = binding.create_pass_builder(self._codegen._tm, options)
        builder.getModulePassManager().run(self._final_module, builder)


class _FragmentLibrary(_KernelLibrary):
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True


def _entry_point(library: _FragmentLibrary, descriptor: Any, environment: Any) -> Any:
    """Numba files the function under this, and never calls it. Any built-in method that is unique will do."""
    library.finalize()
    return object().__sizeof__


class _Compiler(compiler.Compiler):
    def define_pipelines(self) -> list[Any]:
        """Without the passes for expressions on whole arrays and for inner functions, which no kernel has."""
        (pipeline,) = super().define_pipelines()
        idle = typed_passes.NopythonRewrites, untyped_passes.InlineClosureLikes
        pipeline.passes = [entry for entry in pipeline.passes if entry[0] not in idle]
        pipeline.finalize()
        return [pipeline]


class KernelCompiler(_Compiler):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.state.library = _KernelLibrary(self.state.targetctx.codegen(), "kernel")
        self.state.library.enable_object_caching()

    def compile_extra(self, function: Any) -> Any:
        """Compiling makes many objects and frees few, so collecting garbage would take a tenth of its time."""
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(function)
        finally:
            if was_collecting:
                gc.enable()


class FragmentCompiler(_Compiler):
    """For a function that only compiled code calls. It stops at LLVM's IR."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.state.targetctx = self.state.targetctx.subtarget(get_executable=_entry_point)
        self.state.library = _FragmentLibrary(self.state.targetctx.codegen(), "fragment")
