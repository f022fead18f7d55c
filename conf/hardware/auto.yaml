# @package trainer
# One GPU if there is one, otherwise the CPU
accelerator: auto
devices: 1
num_nodes: 1
strategy: auto
precision: auto
