# @package _global_
# Reformer: local and hashed attention for long sequences
model:
  _target_: lm_zoo.workloads.reformer.module.ReformerModule
  _schema_: lm_zoo.workloads.reformer.config.ReformerConfig
  layers: 2
  attention: [local, lsh] # repeated over the layers; also exact
  width: 64
  heads: 2
  head_size: 32
  feed_forward: 128
  chunk: 64
  buckets: null # 2 × data.max_length / chunk
  hash_rounds: 1
  position_std: 0.02 # of the axial tables at the start
  mix: 4 # earlier embeddings mixed into each one; 0 is off
  dropout: 0.0
  reversible: false # true recomputes activations: slower, but memory no longer grows with depth
  feed_forward_chunk: null # tokens at a time, to save memory

data:
  tokenizer: char
  batch_size: 16
  max_length: 4608
