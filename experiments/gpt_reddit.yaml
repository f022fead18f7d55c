# Pooled-attention GPT on short Reddit jokes (unfiltered adult humour)
defaults:
  - override /model: pooled_gpt
  - override /data: reddit_jokes

data:
  batch_size: 128
  max_length: 48
  overlong: drop
optimizer:
  lr: 3.0e-3
trainer:
  max_epochs: 4
