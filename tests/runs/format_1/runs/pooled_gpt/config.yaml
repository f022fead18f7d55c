experiment: gpt_jokes
seed: 0
run_dir: pooled_gpt
init_from: null
model:
  _target_: lm_zoo.workloads.pooled_gpt.module.PooledGPTModule
  dropout: 0.1
  layers: 1
  width: 8
  heads: 2
  feed_forward: null
  pool: 3
  mix: true
data:
  kind: text
  dataset: null
  path: lines.txt
  val_path: null
  test_path: null
  labels_path: null
  val_labels_path: null
  test_labels_path: null
  unlabelled_path: null
  format: null
  encoding: null
  sheet: null
  text_column: null
  label_column: null
  label_map: null
  document: line
  limit: null
  split: grouped
  split_seed: 0
  val_fraction: 0.1
  test_fraction: 0.0
  group_column: null
  placeholders: false
  tokenizer: bpe
  vocab_size: 320
  lowercase: false
  batch_size: 10
  max_length: 12
  overlong: window
optimizer:
  name: muon
  lr: 0.003
  weight_decay: 0.1
  momentum: 0.9
  betas:
  - 0.9
  - 0.95
  eps: 1.0e-08
scheduler:
  warmup: 0.01
  name: flat_decay
  decay_share: 0.6
  floor: 0.0
trainer:
  accelerator: cpu
  devices: 1
  num_nodes: 1
  strategy: auto
  precision: 32-true
  accumulate_grad_batches: 1
  gradient_clip_val: 1.0
  max_steps: 8
  max_epochs: null
  val_check_interval: 4
  log_every_n_steps: 10
  max_time: null
  compile: false
  cuda_graphs: false
  profiler: null
  overfit: false
monitor:
  metric: val/loss
  patience: 3
checkpoint:
  keep_every: null
  every_seconds: 180.0
stages: {}
logger: {}
callbacks: {}
