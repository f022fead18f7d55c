# GPT-2 fine-tuned on clothing reviews, with balanced classes
defaults:
  - override /model: review_rating
  - override /data: clothing
  - override /optimizer: adamw
  - override /scheduler: linear

model:
  class_weights: balanced
  unfreeze_layers: 6
optimizer:
  lr: 2.0e-4
trainer:
  max_steps: 360
  val_check_interval: 180
  max_epochs: null
monitor:
  metric: val/f1_macro
