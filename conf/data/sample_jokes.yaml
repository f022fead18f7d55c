kind: text
document: line
dataset:
  name: sample_jokes
  about: 400 short, clean jokes
  source: model-written for lm_zoo
  terms: MIT
  settings:
    path: jokes.csv
