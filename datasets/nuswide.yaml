name: NUSWIDE
credit: Chua et al., 2009
reader: nus_wide
layout:
  folder: NUSWIDE
official:
  classes: 81
  train: 161789
  test: 107859
multi_label: true
captions_per_class: 1000
files:
  - paths:
      - NUSWIDE/Flickr
      - NUSWIDE/Concepts81.txt
      - NUSWIDE/ImageList/TrainImagelist.txt
      - NUSWIDE/ImageList/TestImagelist.txt
      - NUSWIDE/TrainTestLabels
    help: NUS-WIDE's site is gone, so it needs your copy. The lists come from ConceptsList.zip,
      ImageList.zip and Groundtruth.zip. The images go under Flickr, in the folders that the image
      lists name.
captions:
  paths: [OpenImages/captions/open_images_train_v6_captions.jsonl]
  sources:
    - url: https://storage.googleapis.com/localized-narratives/annotations/open_images_train_v6_captions.jsonl
synonyms:
  paths: [tai-dpt/synonyms_NUSWIDE.txt]
  sources:
    - url: https://raw.githubusercontent.com/guozix/TaI-DPT/1333ecaa32bfffb4f2eb916f5532afb88ac457fe/suppl/synonyms_NUSWIDE.txt
      checksum: sha256:efec6e5106ac99ffce9a1556584fe40d6aa6782f492412ecd37be03f106f3520
settings:
  OPTIM.LR: 0.001
  TRAINER.TAIDPT.IMAGE_SHARPNESS: 4.0
