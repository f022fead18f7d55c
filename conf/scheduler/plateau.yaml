# Cut the rate when monitor.metric stalls
name: plateau
warmup: 0 # below 1 a share of the run, otherwise steps
factor: 0.5
patience: 2 # validations; keep monitor.patience above it
