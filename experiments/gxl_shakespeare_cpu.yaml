# Gated Transformer-XL on Tiny Shakespeare, sized for two CPU cores
defaults:
  - override /model: gated_xl
  - override /data: shakespeare

model:
  gate: residual
trainer:
  max_steps: 1000
  max_epochs: null
