# Six emotions on a frozen auto-encoder, with attribute transfer
defaults:
  - override /model: latent_sentiment
  - override /data: emotion

data:
  batch_size: 128
optimizer:
  lr: 4.0e-3
trainer:
  max_epochs: 6
