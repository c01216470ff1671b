"""Records small LSTMs of PyTorch and Keras, with their outputs. Needs both, and does not import qarith."""

import os
from pathlib import Path

os.environ["KERAS_BACKEND"] = "torch"

import keras
import numpy as np
import torch

TARGET = Path(__file__).parents[1] / "tests" / "explore" / "frameworks.npz"
INPUTS, CELLS, SEED = 3, 5, 0


def main():
    torch.manual_seed(SEED)
    rng = np.random.default_rng(SEED)
    x = rng.normal(size=(2, 4, INPUTS)).astype(np.float32)
    origin = f"scripts/record_frameworks.py, seed {SEED}, torch {torch.__version__}, keras {keras.__version__}"
    record = {"origin": origin, "x": x}
    forms = {"plain": {}, "projected": {"proj_size": 2}, "unbiased": {"bias": False, "proj_size": 2}}
    for name, options in forms.items():
        module = torch.nn.LSTM(INPUTS, CELLS, batch_first=True, **options)
        record |= {f"{name}.{key}": value.numpy() for key, value in module.state_dict().items()}
        record[f"{name}_output"] = module(torch.from_numpy(x))[0].detach().numpy()
    layer = keras.layers.LSTM(CELLS, return_sequences=True)
    layer.build(x.shape)
    layer.set_weights([rng.normal(0, 0.5, weights.shape) for weights in layer.get_weights()])
    record |= {f"keras_{index}": weights for index, weights in enumerate(layer.get_weights())}
    record["keras_output"] = layer(x).detach().numpy()
    np.savez_compressed(TARGET, **record)


if __name__ == "__main__":
    main()
