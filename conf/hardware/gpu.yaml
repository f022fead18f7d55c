# @package trainer
# One GPU
accelerator: gpu
devices: 1
num_nodes: 1
strategy: auto
precision: auto
