# Pooled-attention GPT on short texts: 400 jokes, or your own
defaults:
  - override /model: pooled_gpt
  - override /data: sample_jokes

data:
  vocab_size: 1024
  batch_size: 32
optimizer:
  lr: 3.0e-3
trainer:
  max_epochs: 10
