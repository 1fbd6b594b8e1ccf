DATASET:
  NAME: "ImageNetR"
