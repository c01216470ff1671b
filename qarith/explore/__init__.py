"""Choose scales and zero points, see what they cost, and quantize a model or mend its ranges."""

from qarith.explore.blaming import blame
from qarith.explore.calibration import calibrate
from qarith.explore.choices import compare_methods
from qarith.explore.lstm_quantization import quantize_lstm
from qarith.explore.lstm_sweep import sweep_lstm
from qarith.explore.model_comparison import model_errors
from qarith.explore.model_quantization import quantize_model
from qarith.explore.model_sweep import sweep_model
from qarith.explore.normalization import layer_norm_errors
from qarith.explore.retuning import retune
from qarith.explore.rounding import rounding_rules
from qarith.explore.tensor_sweep import sweep

__all__ = [
    "blame",
    "calibrate",
    "compare_methods",
    "layer_norm_errors",
    "model_errors",
    "quantize_lstm",
    "quantize_model",
    "retune",
    "rounding_rules",
    "sweep",
    "sweep_lstm",
    "sweep_model",
]
