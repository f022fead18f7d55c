kind: labelled
dataset:
  name: sample_sentiment
  about: 600 sentences with six emotions, merged to three classes
  source: model-written and model-labelled for lm_zoo
  terms: MIT
  settings:
    path: sentiment.csv
    val_fraction: 0.15
    label_map:
      {anger: negative, disgust: negative, sadness: negative, neutral: neutral, like: positive, happiness: positive}
