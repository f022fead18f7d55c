# @package trainer
# Two CPU processes
accelerator: cpu
devices: 2
num_nodes: 1
strategy: ddp
precision: auto
