# GPT-2 fine-tuned with the original's settings, on SST-5
defaults:
  - override /model: review_rating
  - override /data: sst5
  - override /optimizer: adamw
  - override /scheduler: constant

model:
  class_weights: balanced
optimizer:
  lr: 2.0e-5
  eps: 1.0e-6
  weight_decay: 1.0e-4
trainer:
  max_epochs: 10
monitor:
  patience: 5
