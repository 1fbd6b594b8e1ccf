DATASET:
  NAME: "DescribableTextures"
