# Gated Transformer-XL on Tiny Shakespeare, sized for two CPU cores
defaults:
  - override /model: gated_xl
  - override /data: shakespeare

model:
  gate: residual
  memory: 32
data:
  batch_size: 64
  max_length: 32
optimizer:
  lr: 7.0e-3
trainer:
  max_steps: 800
  max_epochs: null
