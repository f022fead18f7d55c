# The original auto-encoder and its classifier, on emotions merged to three classes
defaults:
  - override /model: latent_sentiment
  - override /data: emotion
  - override /optimizer: adamw
  - override /scheduler: linear

model:
  layers: 2
  width: 200
  dropout: 0.05
  label_loss: 0.0
  word_code: 0
data:
  vocab_size: 40000
  batch_size: 256
  max_length: 27 # 25 words between the start and end tokens
  dataset:
    settings:
      label_map: {joy: positive, love: positive, anger: negative, fear: negative, sadness: negative, surprise: surprise}
optimizer:
  lr: 2.0e-4
  eps: 1.0e-6
scheduler:
  warmup: 0.005
trainer:
  max_epochs: 10
  gradient_clip_val: 5.0
monitor:
  patience: null
stages:
  classifier:
    data: {batch_size: 1024}
    optimizer: {lr: 4.0e-3}
    scheduler: {warmup: 0}
