# Muon for the hidden matrices and AdamW for the rest, at one rate
name: muon
lr: 6.0e-3
weight_decay: 0.1
momentum: 0.9
betas: [0.9, 0.95]
eps: 1.0e-8
