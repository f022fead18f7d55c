# @package _global_
# Repeat the first batch; the training loss should fall towards 0
trainer:
  overfit: true
  max_steps: 100
  max_epochs: null
monitor:
  patience: null
