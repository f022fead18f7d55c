# @package trainer
# Every GPU of the machine
accelerator: gpu
devices: auto
num_nodes: 1
strategy: ddp
precision: auto
