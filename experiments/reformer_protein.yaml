# Reformer on proteins: 500 from yeast, or your own
defaults:
  - override /model: reformer
  - override /data: sample_proteins

optimizer:
  lr: 3.0e-3
trainer:
  max_epochs: 6
