# Also log to Weights & Biases (needs the wandb package)
wandb:
  _target_: lightning.pytorch.loggers.WandbLogger
  project: lm_zoo
  save_dir: "{run_dir}"
