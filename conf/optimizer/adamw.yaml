# AdamW; biases and norms are not decayed
name: adamw
lr: 1.0e-3
weight_decay: 0.01
betas: [0.9, 0.999]
eps: 1.0e-8
