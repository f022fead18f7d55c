# The smallest Tiny Shakespeare recipe: a few seconds on two CPU cores
defaults:
  - gxl_shakespeare_cpu

model:
  layers: 1
  memory: 16
data:
  max_length: 16
optimizer:
  lr: 1.5e-2
trainer:
  max_steps: 160
  val_check_interval: 160
