kind: text
dataset:
  name: python_reference
  about: Python's language reference, as this interpreter carries it
  source: Python Software Foundation
  terms: PSF License
  settings:
    path: python_reference.jsonl
