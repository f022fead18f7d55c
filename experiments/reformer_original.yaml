# The original Reformer, on the yeast proteome
defaults:
  - override /model: reformer
  - override /data: yeast
  - override /optimizer: adamw
  - override /scheduler: constant

model:
  layers: 6
  width: 256
  head_size: 64
  feed_forward: 512
  position_std: 1.0
  mix: 0
  dropout: 0.05
data:
  batch_size: 20
optimizer:
  lr: 1.0e-3
  eps: 1.0e-6
  weight_decay: 0.0
trainer:
  max_epochs: 1
  gradient_clip_val: 0.5
monitor:
  patience: null
