experiment: reformer_protein
seed: 0
run_dir: reformer
init_from: null
model:
  _target_: lm_zoo.workloads.reformer.module.ReformerModule
  dropout: 0.0
  layers: 2
  attention:
  - local
  - lsh
  width: 8
  heads: 2
  head_size: 8
  feed_forward: 16
  chunk: 8
  buckets: null
  hash_rounds: 1
  position_std: 0.02
  mix: 4
  reversible: true
  feed_forward_chunk: null
data:
  kind: protein
  dataset: null
  path: proteins.fasta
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
  tokenizer: char
  vocab_size: 4096
  lowercase: false
  batch_size: 10
  max_length: 64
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
