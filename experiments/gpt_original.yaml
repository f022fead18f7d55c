# The original pooled-attention GPT, on Reddit jokes (unfiltered adult humour)
defaults:
  - override /model: pooled_gpt
  - override /data: reddit_jokes
  - override /optimizer: adamw
  - override /scheduler: inverse_sqrt

model:
  layers: 3
  width: 256
  mix: false
data:
  vocab_size: 1024
  lowercase: true
  batch_size: 256
  max_length: 30
  overlong: drop
optimizer:
  lr: 8.84e-4
  eps: 1.0e-7
  weight_decay: 0.113
scheduler:
  warmup: 5000
  flat_start: true
trainer:
  log_every_n_steps: 50
  max_steps: 10000
  max_epochs: null
  val_check_interval: 500
monitor:
  patience: null
