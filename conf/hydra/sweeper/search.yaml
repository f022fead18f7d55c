# An Optuna search on monitor.metric; needs lm_zoo's optuna extra
defaults:
  - optuna

n_trials: 20
n_jobs: 1
sampler:
  seed: 0
