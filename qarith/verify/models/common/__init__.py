"""What the workflows share: inputs, runtimes side by side, and why two of them differ."""
