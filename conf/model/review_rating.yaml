# @package _global_
# A pretrained Hugging Face model, fine-tuned to classify texts
model:
  _target_: lm_zoo.workloads.review_rating.module.ReviewRatingModule
  _schema_: lm_zoo.workloads.review_rating.config.ReviewRatingConfig
  backbone: openai-community/gpt2 # or any other name or folder
  unfreeze_layers: 10 # the top blocks that train
  dropout: 0.1 # replaces every rate that the backbone has on
  class_weights: none # or balanced

data:
  tokenizer: backbone
  batch_size: 32
  max_length: 128
