# The smallest Tiny Shakespeare recipe: a few seconds on two CPU cores
defaults:
  - gxl_shakespeare_cpu

model:
  layers: 2
data:
  batch_size: 16
optimizer:
  lr: 1.0e-2
trainer:
  max_steps: 160
  val_check_interval: 160
