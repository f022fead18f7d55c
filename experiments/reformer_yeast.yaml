# Reformer on the yeast proteome
defaults:
  - override /model: reformer
  - override /data: yeast

model:
  layers: 4
  attention: [local, lsh, local, local]
optimizer:
  lr: 3.0e-3
trainer:
  max_epochs: 3
