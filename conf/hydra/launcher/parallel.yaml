# Jobs side by side, spread over the cores or GPUs
defaults:
  - joblib

n_jobs: 2
batch_size: 1
