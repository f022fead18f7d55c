kind: text
dataset:
  name: clean_jokes
  about: 1,622 short jokes from r/cleanjokes
  source: collected by Abhinav Moudgil
  terms: scraped, with no licence of their own
  files:
    clean_jokes.csv:
      url: https://raw.githubusercontent.com/amoudgl/short-jokes-dataset/79c59bf8392929da3c560a3fa207be44e15b65db/data/reddit-cleanjokes.csv
      sha256: c27717bf0212c34057e9546a5afcac3674f1ab3b5c0c5cdd8c63fa627019c0a5
  settings:
    path: clean_jokes.csv
