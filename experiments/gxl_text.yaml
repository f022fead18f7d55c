# Gated Transformer-XL on characters: the Python reference, or your own text
defaults:
  - override /model: gated_xl
  - override /data: python_reference

model:
  memory: 96
  dropout: 0.05
data:
  batch_size: 48
  max_length: 48
optimizer:
  lr: 1.0e-2
trainer:
  max_epochs: 5
