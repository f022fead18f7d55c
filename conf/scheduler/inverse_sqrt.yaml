# Warm-up, then a fall with 1/√step
name: inverse_sqrt
warmup: 0.05 # below 1 a share of the run, otherwise steps
flat_start: false # true holds the peak rate during the warm-up
