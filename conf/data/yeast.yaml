kind: protein
dataset:
  name: yeast
  about: the yeast proteome, 6,059 proteins (UP000002311)
  source: the UniProt Consortium
  terms: CC BY 4.0
  files:
    yeast.fasta.gz:
      url: https://raw.githubusercontent.com/vprobon/BIO331_2022/f9a6d1849cd5cb9e33947693a7c4afa5b46af877/UP000002311_559292.fasta.gz
      sha256: 5319a16a0da57ef8d62143cebb2410a510375ecb1f72f1c6019ca7ae1f1d9790
  settings:
    path: yeast.fasta.gz
