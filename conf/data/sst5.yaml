kind: labelled
dataset:
  name: sst5
  about: 11,855 sentences from film reviews in five classes (SST-5)
  source: Socher et al. 2013
  terms: none stated
  files:
    sst5_train.txt:
      url: https://raw.githubusercontent.com/prrao87/fine-grained-sentiment/a4401669eecbe9dda494faf36afe1e6a0b065a38/data/sst/sst_train.txt
      sha256: 1e30d2895f7b1569f9faa42a5e7b0da03dab41439cff08c65b6eb11c8f9ba707
    sst5_dev.txt:
      url: https://raw.githubusercontent.com/prrao87/fine-grained-sentiment/a4401669eecbe9dda494faf36afe1e6a0b065a38/data/sst/sst_dev.txt
      sha256: ba0d66e70e51daca3b371a5b3da3d0d0534f03d935d0570fb43fa3ae117bd773
    sst5_test.txt:
      url: https://raw.githubusercontent.com/prrao87/fine-grained-sentiment/a4401669eecbe9dda494faf36afe1e6a0b065a38/data/sst/sst_test.txt
      sha256: ae78588874d7653eb416992014ccc9ead5d3540e3f83158186202c9a5bf9461b
  settings:
    path: sst5_train.txt
    val_path: sst5_dev.txt
    test_path: sst5_test.txt
