# @package _global_
# Gated Transformer-XL: a language model with memory across segments
model:
  _target_: lm_zoo.workloads.gated_xl.module.GatedXLModule
  _schema_: lm_zoo.workloads.gated_xl.config.GatedXLConfig
  layers: 3
  width: 128
  heads: 2
  feed_forward: null # 4 × width
  memory: 64 # tokens carried from one segment to the next
  mix: 4 # earlier embeddings mixed into each one; 0 is off
  block: modern # QK-norm, squared ReLU, zero-initialised outputs; or original
  positions: rotary # or relative, as in Dai et al.
  score_scale: head # divide scores by √(head size); or width
  gate: output # residual, output or gru
  gate_bias: 0.0 # above 0, gates start more closed
  dropout: 0.0
  peak_penalty: 0.0 # on each head's largest attention weight; needs relative positions
  token_weights: null # such as {the: 0.5}

data:
  document: file
  tokenizer: char
  batch_size: 32
  max_length: 64 # the segment
