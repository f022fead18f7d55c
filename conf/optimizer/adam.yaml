# Adam; its weight decay is an L2 penalty
name: adam
lr: 1.0e-3
weight_decay: 0.0
betas: [0.9, 0.999]
eps: 1.0e-8
