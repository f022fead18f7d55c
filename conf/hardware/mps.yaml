# @package trainer
# Apple's GPU
accelerator: mps
devices: 1
num_nodes: 1
strategy: auto
precision: auto
