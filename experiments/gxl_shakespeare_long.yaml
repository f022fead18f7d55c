# The same model on Tiny Shakespeare, with a longer memory, more steps and more regularisation
defaults:
  - gxl_shakespeare

model:
  memory: 256
  dropout: 0.2
data:
  batch_size: 16
  max_length: 256
optimizer:
  lr: 5.0e-3
  weight_decay: 1.0
trainer:
  max_steps: 4000
  max_epochs: null
  val_check_interval: 1000
