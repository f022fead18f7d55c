# One Slurm job for each; needs lm_zoo's slurm extra
defaults:
  - submitit_slurm

timeout_min: 60
cpus_per_task: 2
max_num_timeout: 20 # how often a job that runs out of time is requeued
signal_delay_s: 120 # time left for the last checkpoint
