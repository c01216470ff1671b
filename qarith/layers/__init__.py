"""Layers as immutable values."""

from qarith.layers.lstm import GATE_NAMES, LSTM, Gate, LSTMQuantization, LSTMState, Projection

__all__ = ["GATE_NAMES", "LSTM", "Gate", "LSTMQuantization", "LSTMState", "Projection"]
