# A flat rate, then a straight fall
name: flat_decay
warmup: 0.01 # below 1 a share of the run, otherwise steps
decay_share: 0.6
floor: 0.0 # the lowest rate, as a share of optimizer.lr
