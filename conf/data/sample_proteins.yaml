kind: protein
dataset:
  name: sample_proteins
  about: 500 yeast proteins
  source: Saccharomyces Genome Database and GenBank
  terms: public sequence data
  settings:
    path: proteins.fasta.gz
