# Sentiment on a frozen auto-encoder: 600 sentences, or your own
defaults:
  - override /model: latent_sentiment
  - override /data: sample_sentiment

data:
  batch_size: 32
optimizer:
  lr: 4.0e-3
trainer:
  max_epochs: 12
