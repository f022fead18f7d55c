# @package _global_
# A classifier on a frozen Transformer auto-encoder's latent
model:
  _target_: lm_zoo.workloads.latent_sentiment.module.LatentSentimentModule
  _schema_: lm_zoo.workloads.latent_sentiment.config.LatentSentimentConfig
  layers: 1 # of the encoder, and of the decoder
  width: 128
  heads: 4
  feed_forward: null # 4 × width
  dropout: 0.1
  label_smoothing: 0.1
  label_loss: 1.0 # weight of the training labels in the auto-encoder's loss; 0 is reconstruction alone
  word_code: 48 # latent values for each position, besides the GRU's; 0 is the GRU's alone
  class_weights: none # or balanced

data:
  tokenizer: word
  vocab_size: 8192
  lowercase: true
  batch_size: 64
  max_length: 64

# What differs in each of the two fits.
stages:
  autoencoder:
    monitor: {metric: val/loss}
  classifier:
    data: {batch_size: 256}
    optimizer: {lr: 1.0e-3}
    trainer: {max_epochs: 10}
