# The same model on Tiny Shakespeare, trained longer and held back more
defaults:
  - gxl_shakespeare

model:
  dropout: 0.15
optimizer:
  lr: 5.0e-3
  weight_decay: 0.7
trainer:
  max_steps: 2200
  val_check_interval: 550
