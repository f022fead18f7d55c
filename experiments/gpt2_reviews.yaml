# GPT-2 fine-tuned to rate reviews: 400 samples, or your own (downloads GPT-2)
defaults:
  - override /model: review_rating
  - override /data: sample_reviews
  - override /optimizer: adamw
  - override /scheduler: linear

data:
  batch_size: 16
optimizer:
  lr: 1.0e-4
scheduler:
  warmup: 0.1
trainer:
  max_epochs: 3
