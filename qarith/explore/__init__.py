"""Choose scales and zero points, see what they cost, and quantize LSTMs and the models around them."""

from qarith.explore.lstm_quantization import quantize_lstm
from qarith.explore.model_errors import model_errors
from qarith.explore.model_quantization import quantize_model

__all__ = ["model_errors", "quantize_lstm", "quantize_model"]
