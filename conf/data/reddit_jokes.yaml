kind: text
dataset:
  name: reddit_jokes
  about: 43,246 Reddit jokes; unfiltered adult humour, much of it offensive
  source: Weller and Seppi 2020
  terms: Reddit's terms
  files:
    rjokes_dev.tsv.gz:
      url: https://raw.githubusercontent.com/orionw/rJokesData/d48bedd71bdacc7557b84ad697bf556e7aad7c21/data/dev.tsv.gz
      sha256: 8787317555ad6c11f27843c47aaf202ffef90a55a16f5829ef0a0bcc9ca6bde9
  settings:
    path: rjokes_dev.tsv.gz
