kind: labelled
dataset:
  name: emotion
  about: 20,000 short messages with six emotions
  source: Saravia et al. 2018
  terms: research and education only
  files:
    emotion.zip:
      url: https://raw.githubusercontent.com/sentimentapp/core/e8b92a95ae6df1342baa2c3c0bda4ea639f12dc0/transformer/datasets/journal_emotions.zip
      sha256: e3f2cc33317008c08b580495b785efd317f70462231fd552af867891e77aab33
  settings:
    path: emotion.zip/train.txt
    val_path: emotion.zip/val.txt
    test_path: emotion.zip/test.txt
