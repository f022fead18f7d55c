# @package _global_
# Thirty steps under Lightning's profiler, whose table lands in the run folder
trainer:
  profiler: simple
  max_steps: 30
