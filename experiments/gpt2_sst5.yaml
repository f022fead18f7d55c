# GPT-2 fine-tuned on SST-5
defaults:
  - override /model: review_rating
  - override /data: sst5
  - override /optimizer: adamw
  - override /scheduler: linear

optimizer:
  lr: 1.0e-4
trainer:
  max_epochs: 2
  val_check_interval: 89
monitor:
  metric: val/accuracy
  patience: null
