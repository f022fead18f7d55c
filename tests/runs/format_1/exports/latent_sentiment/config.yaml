experiment: ae_sentiment
seed: 0
run_dir: null
init_from: null
model:
  _target_: lm_zoo.workloads.latent_sentiment.module.LatentSentimentModule
  dropout: 0.1
  layers: 1
  width: 8
  heads: 2
  feed_forward: null
  label_smoothing: 0.1
  label_loss: 1.0
  word_code: 8
  class_weights: balanced
data:
  kind: labelled
  dataset: null
  path: labelled.csv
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
  tokenizer: word
  vocab_size: 8192
  lowercase: true
  batch_size: 10
  max_length: 24
  overlong: window
optimizer:
  name: muon
  lr: 0.004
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
stages:
  autoencoder:
    monitor:
      metric: val/loss
  classifier:
    data:
      batch_size: 10
    optimizer:
      lr: 0.001
    trainer: {}
logger: {}
callbacks: {}
