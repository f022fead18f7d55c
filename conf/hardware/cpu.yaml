# @package trainer
# The CPU
accelerator: cpu
devices: 1
num_nodes: 1
strategy: auto
precision: auto
