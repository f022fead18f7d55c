# Gated Transformer-XL on Tiny Shakespeare, sized for a GPU
defaults:
  - override /model: gated_xl
  - override /data: shakespeare

model:
  layers: 6
  width: 384
  heads: 6
  memory: 256
  dropout: 0.2
data:
  batch_size: 64
  max_length: 256
optimizer:
  lr: 5.0e-3
trainer:
  log_every_n_steps: 50
  max_steps: 600
  max_epochs: null
