# A constant rate
name: constant
warmup: 0 # below 1 a share of the run, otherwise steps
