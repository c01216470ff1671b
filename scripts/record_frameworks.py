"""Records small LSTMs of PyTorch and Keras, with their outputs. Needs both, and does not import qarith."""

import os
from pathlib import Path

os.environ["KERAS_BACKEND"] = "torch"

import keras
import numpy as np
import torch
from torch.nn.utils import prune

TARGET = Path(__file__).parents[1] / "tests" / "explore" / "frameworks.npz"
INPUTS, CELLS, SEED = 3, 5, 0


def networks(x):
    """Stacks, with a head on the last step and on the final states, and a layer with every parameter pruned."""
    forms = {
        "stacked": {"num_layers": 3},
        "bidirectional": {"bidirectional": True},
        "both": {"num_layers": 2, "bidirectional": True},
        "pruned": {},
    }
    record = {}
    for name, options in forms.items():
        module = torch.nn.LSTM(INPUTS, CELLS, batch_first=True, **options)
        if name == "pruned":
            for key in list(module.state_dict()):
                prune.l1_unstructured(module, key, 0.5)
        directions = 2 if module.bidirectional else 1
        head = torch.nn.Linear(directions * CELLS, 4)
        output, (final, _) = module(x)
        results = {"output": output, "last_step": head(output[:, -1])}
        results["final_states"] = head(torch.cat(list(final[-directions:]), 1))
        record |= {f"{name}.{key}": value for key, value in module.state_dict().items()}
        record |= {f"{name}_head.{key}": value for key, value in head.state_dict().items()}
        record |= {f"{name}_{key}": value for key, value in results.items()}
    return {key: value.detach().numpy() for key, value in record.items()}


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
    np.savez_compressed(TARGET, **record, **networks(torch.from_numpy(x)))


if __name__ == "__main__":
    main()
