# Figures printed in the papers, by protocol, row and data set, in the order of `columns`.
# They are shown only beside runs on an official split with the row's own recipe, changed as
# `when` says. Values that are unreadable in our copy of a paper are left out.

base2new:  # Lv et al., 2024, Table 1
  columns: [base, novel]
  rows:
    ZeroshotCLIP: {ImageNet: [72.4, 68.1], FGVCAircraft: [27.2, 36.3], Food101: [90.1, 91.2],
      Caltech101: [96.8, 94.0], OxfordFlowers: [72.1, 77.8], OxfordPets: [91.2, 97.3],
      StanfordCars: [63.4, 74.9], SUN397: [69.4, 75.4], DescribableTextures: [53.2, 59.9],
      EuroSAT: [56.5, 64.1], Average of 11: [69.3, 74.2]}
    CoOp: {when: {OPTIM.MAX_EPOCH: 200}, ImageNet: [76.5, 67.9], FGVCAircraft: [40.4, 22.3],
      Food101: [88.3, 82.3], Caltech101: [98.0, 89.8], OxfordFlowers: [97.6, 59.7],
      OxfordPets: [93.7, 95.3], StanfordCars: [78.1, 60.4], SUN397: [80.6, 65.9],
      DescribableTextures: [79.4, 41.2], EuroSAT: [92.2, 54.7], Average of 11: [82.7, 63.2]}
    CoCoOp: {ImageNet: [76.0, 70.4], FGVCAircraft: [33.4, 23.7], Food101: [90.7, 91.3],
      Caltech101: [98.0, 93.8], OxfordFlowers: [94.9, 71.8], OxfordPets: [95.2, 97.7],
      StanfordCars: [70.5, 73.6], SUN397: [79.7, 76.9], DescribableTextures: [77.0, 56.0],
      EuroSAT: [87.5, 60.0], Average of 11: [80.5, 71.7]}
    MaPLe: {ImageNet: [76.7, 70.5], FGVCAircraft: [37.4, 35.6], Food101: [90.7, 92.1],
      Caltech101: [97.7, 94.4], OxfordFlowers: [95.9, 72.5], OxfordPets: [95.4, 97.8],
      StanfordCars: [72.9, 74.0], SUN397: [80.8, 78.7], DescribableTextures: [80.4, 59.2],
      EuroSAT: [94.1, 73.2], Average of 11: [82.3, 75.1]}
    PromptSRC: {ImageNet: [77.6, 70.7], FGVCAircraft: [42.7, 37.9], Food101: [90.7, 91.5],
      Caltech101: [98.1, 94.0], OxfordFlowers: [98.1, 76.5], OxfordPets: [95.3, 97.3],
      StanfordCars: [78.3, 75.0], SUN397: [82.7, 78.5], DescribableTextures: [83.4, 63.0],
      EuroSAT: [92.9, 73.9], Average of 11: [84.3, 76.1]}
    CLIPAdapter: {ImageNet: [75.4, 68.6], FGVCAircraft: [34.9, 33.5], Food101: [90.3, 91.2],
      Caltech101: [97.7, 93.6], OxfordFlowers: [94.6, 71.5], OxfordPets: [94.8, 97.0],
      StanfordCars: [70.5, 73.3], SUN397: [80.1, 75.9], DescribableTextures: [74.9, null],
      EuroSAT: [82.5, 62.4], Average of 11: [79.9, 72.3]}
    CLIPASelf: {ImageNet: [76.4, 68.3], FGVCAircraft: [37.8, 33.0], Food101: [90.4, 91.2],
      Caltech101: [98.3, 95.9], OxfordFlowers: [97.4, 75.3], OxfordPets: [94.4, 97.0],
      StanfordCars: [76.8, 72.9], SUN397: [81.4, 76.8], DescribableTextures: [81.8, 62.3],
      EuroSAT: [88.5, null], Average of 11: [82.5, 74.5]}
    PLOT: {ImageNet: [68.2, 63.1], FGVCAircraft: [25.6, 26.6], Food101: [85.0, 85.2],
      Caltech101: [95.4, 90.9], OxfordFlowers: [89.6, 69.2], OxfordPets: [92.1, 95.9],
      StanfordCars: [63.2, 66.5], SUN397: [75.2, 73.2], DescribableTextures: [72.6, null],
      EuroSAT: [91.0, null], Average of 11: [75.9, 67.6]}
    RAMT: {ImageNet: [77.2, 70.3], FGVCAircraft: [49.2, 32.1], Food101: [90.7, 91.1],
      Caltech101: [98.9, 94.4], OxfordFlowers: [98.0, 70.9], OxfordPets: [95.7, 96.0],
      StanfordCars: [82.9, 69.5], SUN397: [82.2, 76.5], DescribableTextures: [84.4, 57.2],
      EuroSAT: [95.8, null], Average of 11: [85.7, 72.2]}
    ProGrad: {ImageNet: [77.0, 66.7], FGVCAircraft: [40.5, 27.6], Food101: [90.4, 89.6],
      Caltech101: [98.0, 93.9], OxfordFlowers: [95.5, 71.9], OxfordPets: [95.1, 97.6],
      StanfordCars: [77.7, 68.6], SUN397: [81.3, 74.2], DescribableTextures: [77.4, 52.4],
      EuroSAT: [90.1, null], Average of 11: [82.5, 70.7]}
    CnOp: {ImageNet: [74.7, 68.1], FGVCAircraft: [44.0, 33.3], Food101: [86.5, 91.0],
      Caltech101: [97.9, 94.0], OxfordFlowers: [98.0, 77.1], OxfordPets: [93.4, 96.9],
      StanfordCars: [80.6, 75.0], SUN397: [79.1, 75.5], DescribableTextures: [80.3, null],
      EuroSAT: [92.1, null], Average of 11: [82.8, 73.1]}
    KgCoOp: {Average of 11: [80.7, 73.6]}  # from its authors' README
    CoOpIDAPL: {Food101: [90.3, 91.7], Caltech101: [98.6, 95.2], OxfordFlowers: [97.7, 78.1],
      OxfordPets: [95.4, 97.3], StanfordCars: [81.4, 75.3], SUN397: [82.2, 78.1],
      DescribableTextures: [82.2, 57.1], EuroSAT: [86.9, null], Average of 11: [83.8, 75.1]}
    MaPLeIDAPL: {Food101: [90.9, 92.1], Caltech101: [97.8, 94.2], OxfordFlowers: [96.7, 76.4],
      OxfordPets: [95.5, 97.7], StanfordCars: [80.8, 75.5], SUN397: [81.9, 79.5]}

ablation:  # Table 3
  columns: [base, novel]
  rows:
    '"a photo of a"': {Average of 11: [69.3, 73.1]}
    learned context: {Average of 11: [82.1, 68.8]}
    and name residuals: {Average of 11: [83.5, 71.9]}
    and descriptions: {Average of 11: [83.8, 74.7]}
    and discriminator: {Average of 11: [83.8, 75.1]}

cross-dataset:  # Table 2
  columns: [ImageNet, OxfordFlowers, FGVCAircraft, Food101, Caltech101, OxfordPets, StanfordCars,
    SUN397, DescribableTextures, EuroSAT, UCF101]
  rows:
    CoCoOp: {ImageNet: [71.0, 71.9, 22.9, 86.1, 94.4, 90.1, 65.3, 67.4, 45.7, 45.4, 68.2]}
    MaPLe: {ImageNet: [71.6, 70.8, 21.8, 86.1, 92.1, 90.1, 65.6, 66.5, 46.7, 35.3, 67.8]}
    PromptSRC: {ImageNet: [71.3, 70.3, 23.9, 86.2, 93.6, 90.3, 65.7, 67.1, 46.9, 45.5, 68.8]}
    ProGrad: {ImageNet: [72.2, 67.9, 20.6, 85.4, 91.5, 89.6, 62.4, 62.5, 39.4, 43.5, 64.3]}
    CoOp: {ImageNet: [71.5, 68.7, 18.5, 85.3, 93.7, 89.1, 64.5, 64.2, 41.9, 46.4, 66.6]}
    CoOpIDAPL: {ImageNet: [72.5, 71.7, 23.1, 86.4, 94.4, 89.8, 65.6, 67.2, 47.0, 39.5, 69.1]}

domain:  # Table 4
  columns: [ImageNet, ImageNetV2, ImageNetSketch, ImageNetA, ImageNetR]
  rows:
    CoOp: {ImageNet: [71.5, 64.2, 48.0, 49.7, 75.2]}
    CoOpIDAPL: {ImageNet: [72.6, 65.1, 48.7, 50.4, 76.1]}
    MaPLe: {ImageNet: [70.7, 64.1, 49.2, 50.9, 77.0]}
    MaPLeIDAPL: {ImageNet: [70.9, 64.0, 49.2, 50.7, 76.9]}

tai-losses:  # Guo et al., 2023, supplement, Table A
  columns: [all]
  rows:
    bce: {VOC2007: [84.9], COCO2014: [59.0], NUSWIDE: [40.5]}
    asl: {VOC2007: [84.6], COCO2014: [56.9], NUSWIDE: [36.0]}
    ranking: {VOC2007: [88.3], COCO2014: [65.1], NUSWIDE: [46.5]}

tai-backbones:  # Table B
  columns: [all]
  rows:
    TaI-DPT: {VOC2007: [87.7], COCO2014: [64.2]}

tai-images:  # Table C
  columns: [all]
  rows:
    zero-shot, dense: {VOC2007: [77.3]}
    TaI: {VOC2007: [86.0]}
    TaI-DPT: {VOC2007: [88.3]}
    images, global: {VOC2007: [90.0]}
    I-DPT: {VOC2007: [93.9]}

tai-templates:  # Table D
  columns: [all]
  rows:
    positive: {VOC2007: [76.2], COCO2014: [47.3], NUSWIDE: [36.4]}
    negative: {VOC2007: [66.2], COCO2014: [41.8], NUSWIDE: [24.3]}

parameters:  # Lv et al., 2024, Table 5: with all 102 classes of Flowers102
  {CoOp: "2,048", CoOpIDAPL: 134.7 K, MaPLe: 3.55 M, MaPLeIDAPL: 3.68 M}
