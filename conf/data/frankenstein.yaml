kind: text
document: file
dataset:
  name: frankenstein
  about: Mary Shelley's novel
  source: Project Gutenberg
  terms: Project Gutenberg License
  files:
    frankenstein.txt:
      url: https://raw.githubusercontent.com/GITenberg/Frankenstein_84/c98a483bd1f34e7366126b81bcedd1a6faee636e/84-0.txt
      sha256: c29a4f56dd91aa894a3f17d5f96b356ccb499e3e2c5a27964de911845e39efab
  settings:
    path: frankenstein.txt
