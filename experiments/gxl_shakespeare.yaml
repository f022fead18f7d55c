# Gated Transformer-XL on Tiny Shakespeare: a short budget for a GPU
defaults:
  - override /model: gated_xl
  - override /data: shakespeare

model:
  layers: 4
  width: 256
  heads: 4
  memory: 128
  dropout: 0.1
data:
  batch_size: 32
  max_length: 128
optimizer:
  lr: 6.0e-3
  weight_decay: 0.3
trainer:
  log_every_n_steps: 50
  max_steps: 900
  max_epochs: 3.7 # 900 steps would overfit a shorter text
  val_check_interval: 900
