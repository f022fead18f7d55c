kind: text
document: file
dataset:
  name: wikitext2
  about: 60 Wikipedia articles, WikiText-2's validation file
  source: Merity et al. 2016
  terms: usually given as CC BY-SA
  files:
    wikitext2_valid.txt:
      url: https://raw.githubusercontent.com/pytorch/examples/77f55b912142e11fcfdf5b530231fb9c52f181e8/word_language_model/data/wikitext-2/valid.txt
      sha256: f0737ed31fc1329026e95cb8b98e19c2a182c39c240ab909dc31abf2f8af58e8
  settings:
    path: wikitext2_valid.txt
