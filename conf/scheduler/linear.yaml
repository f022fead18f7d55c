# Warm-up, then a straight fall
name: linear
warmup: 0.05 # below 1 a share of the run, otherwise steps
floor: 0.0 # the lowest rate, as a share of optimizer.lr
