# Gated Transformer-XL on characters: the Python reference, or your own text
defaults:
  - override /model: gated_xl
  - override /data: python_reference

trainer:
  max_epochs: 5
