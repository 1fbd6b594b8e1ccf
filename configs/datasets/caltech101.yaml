DATASET:
  NAME: "Caltech101"
