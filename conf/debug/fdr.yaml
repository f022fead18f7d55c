# @package _global_
# Two steps and one validation, to see that everything runs
trainer:
  max_steps: 2
  val_check_interval: 2
