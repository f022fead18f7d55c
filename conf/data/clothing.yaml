kind: labelled
dataset:
  name: clothing
  about: 23,486 clothing reviews with 1 to 5 stars
  source: Nick Brooks
  terms: reported as CC0
  files:
    clothing_reviews.csv:
      url: https://raw.githubusercontent.com/AFAgarap/ecommerce-reviews-analysis/6c5c8a1a8d4fa208f353a73e97e7b9961f4b544a/Womens%20Clothing%20E-Commerce%20Reviews.csv
      sha256: bd93cc515747ad1f87b8bc863c9e40da758509e6db6506a96d06976e61e36ee0
  settings:
    path: clothing_reviews.csv
    text_column: Review Text
    label_column: Rating
    val_fraction: 0.05
    test_fraction: 0.1
