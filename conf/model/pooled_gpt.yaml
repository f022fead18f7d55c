# @package _global_
# GPT with pooled attention, for short texts
model:
  _target_: lm_zoo.workloads.pooled_gpt.module.PooledGPTModule
  _schema_: lm_zoo.workloads.pooled_gpt.config.PooledGPTConfig
  layers: 2
  width: 192
  heads: 4
  feed_forward: null # 4 × width
  pool: 5 # K; 1 is ordinary attention
  mix: true # a learned mix of the last K − 1 positions, which pooling hides
  dropout: 0.1

data:
  tokenizer: bpe
  batch_size: 64
  max_length: 128
