kind: labelled
dataset:
  name: sample_reviews
  about: 400 reviews with 1 to 5 stars
  source: model-written and model-labelled for lm_zoo
  terms: MIT
  settings:
    path: reviews.csv
    val_fraction: 0.2
