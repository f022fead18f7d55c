# The original word-level Gated Transformer-XL, on WikiText-2 articles
defaults:
  - override /model: gated_xl
  - override /data: wikitext2
  - override /optimizer: adam
  - override /scheduler: constant

model:
  layers: 8
  width: 384
  heads: 6
  feed_forward: 384
  memory: 256
  mix: 0
  block: original
  positions: relative
  dropout: 0.3
  peak_penalty: 4.0
data:
  placeholders: true
  tokenizer: word
  vocab_size: 6000
  lowercase: true
  batch_size: 4
  max_length: 128
optimizer:
  lr: 2.0e-5
  eps: 1.0e-7
trainer:
  log_every_n_steps: 50
  max_epochs: 200
  gradient_clip_val: null
monitor:
  patience: null
