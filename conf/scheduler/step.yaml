# Multiply the rate by a factor at fixed intervals
name: step
warmup: 0 # below 1 a share of the run, otherwise steps
every: 2500 # steps
factor: 0.75
floor: 0.001 # the lowest rate, as a share of optimizer.lr
