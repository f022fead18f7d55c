# Every setting and its default. Each group in turn overrides those above it.
defaults:
  - _self_
  - model: gated_xl
  - data: python_reference
  - optimizer: muon
  - scheduler: flat_decay
  - hardware: auto
  - logger: null
  - callbacks: null
  - experiment: null
  - debug: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

seed: 0
run_dir: null # outputs/EXPERIMENT/TIME
init_from: null # a run or an export whose weights and tokenizer to start from

data:
  kind: text # text, protein or labelled
  dataset: null
  path: null # your own file, folder or glob; it replaces the whole named data set
  val_path: null
  test_path: null
  labels_path: null
  val_labels_path: null
  test_labels_path: null
  unlabelled_path: null # more text for the auto-encoder

  # How to read the files, where that is not evident.
  format: null
  encoding: null
  sheet: null
  text_column: null
  label_column: null
  label_map: null
  document: line # of plain text: file, paragraph or line
  limit: null

  split: grouped # grouped, random or tail
  split_seed: 0
  val_fraction: 0.1
  test_fraction: 0.0
  group_column: null

  placeholders: false # for e-mail addresses, URLs, phone numbers and money amounts
  tokenizer: char # char, word, bpe, unigram, or a SentencePiece model or word list
  vocab_size: 4096 # at most
  lowercase: false

  batch_size: 32 # rows in one optimizer step, on any hardware
  max_length: 128 # tokens in a row
  overlong: window # or drop

trainer:
  accumulate_grad_batches: 1 # slices the batch; it does not enlarge it
  gradient_clip_val: 1.0
  max_steps: null
  max_epochs: 5
  val_check_interval: null # optimizer steps; null is about once an epoch
  log_every_n_steps: 10
  max_time: null
  compile: false
  cuda_graphs: false # or auto: on CUDA, wherever it is known to be safe; or true
  profiler: null
  overfit: false

monitor:
  metric: val/loss
  patience: 3 # validations without a gain; null never stops early

checkpoint:
  keep_every: null # epochs
  every_seconds: 180

stages: {}
logger: {}
callbacks: {}

# lm_zoo makes the run folders, so Hydra makes none.
hydra:
  output_subdir: null
  sweep:
    subdir: .
  job:
    chdir: false
