"""The built-in runtimes: what each stands for, and which it is based on."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Entry:
    """A runtime with a `fallback` has a delegate. Its `base`, if it has one, is then the base of the delegate."""

    name: str
    summary: str
    version: str
    base: str | None = None
    fallback: str | None = None


_LITERT, _ACL = "ai-edge-litert 2.4.1 on x86-64", "Compute Library 24.11 on AArch64"
_CMSIS_NN = "tflite-micro 90b983c2 with CMSIS-NN 4ab83cc3, emulated"
_ARM64 = "ai-edge-litert 2.4.1 on AArch64, emulated"

CATALOGUE = {
    entry.name: entry
    for entry in (
        Entry("tflm", "TensorFlow Lite Micro's reference kernels", "tflite-micro 0.dev20261023182759"),
        Entry("litert_ref", "LiteRT's reference kernels", _LITERT),
        Entry("litert_opt", "LiteRT's optimized kernels, without XNNPACK", _LITERT, "litert_ref"),
        Entry("litert_xnnpack", "LiteRT with its default settings", _LITERT, fallback="litert_opt"),
        Entry("acl", "Arm's NEON layer-norm kernel", _ACL, "acl_ref"),
        Entry("acl_ref", "The reference in Arm's layer-norm test", _ACL),
        Entry("tflm_cmsis_nn", "TensorFlow Lite Micro with CMSIS-NN", _CMSIS_NN, "tflm"),
        Entry("tflm_cmsis_nn_single", "The same, built to round once", _CMSIS_NN, "tflm_cmsis_nn"),
        Entry("litert_ref_arm64", "LiteRT's reference kernels on AArch64", _ARM64, "litert_ref"),
        Entry("litert_opt_arm64", "LiteRT's optimized kernels on AArch64", _ARM64, "litert_opt"),
        Entry("litert_xnnpack_arm64", "LiteRT's default on AArch64", _ARM64, "litert_xnnpack", "litert_opt_arm64"),
        Entry(
            "litert_xnnpack_arm64_a53", "The same on a Cortex-A53", _ARM64, "litert_xnnpack_arm64", "litert_opt_arm64"
        ),
    )
}
# With no runtime named, a verification passes an output of these alone.
DESKTOP = ("tflm", "litert_ref", "litert_opt", "litert_xnnpack")


def lineage(name: str) -> list[str]:
    """A built-in runtime, its base, the base of that, and so on."""
    base = CATALOGUE[name].base
    return [name, *lineage(base)] if base else [name]
