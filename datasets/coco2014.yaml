name: COCO2014
credit: Lin et al., 2014
reader: coco
layout:
  folder: COCO
  parts:
    train: train2014
    test: val2014
official:
  classes: 80
  train: 82783
  test: 40504
multi_label: true
captions_of_own_images: true
files:
  - paths: [COCO/annotations/instances_val2014.json]
    sources:
      - url: http://images.cocodataset.org/annotations/annotations_trainval2014.zip
        archive: zip
        entries: [annotations/instances_val2014.json]
  - paths: [COCO/annotations/instances_train2014.json]
    train_only: true
    sources:
      - url: http://images.cocodataset.org/annotations/annotations_trainval2014.zip
        archive: zip
        entries: [annotations/instances_train2014.json]
  - paths: [COCO/val2014]
    sources:
      - url: http://images.cocodataset.org/zips/val2014.zip
        archive: zip
        entries: [val2014]
  - paths: [COCO/train2014]
    train_only: true
    sources:
      - url: http://images.cocodataset.org/zips/train2014.zip
        archive: zip
        entries: [train2014]
captions:
  paths: [COCO/annotations/captions_train2017.json]
  sources:
    - url: http://images.cocodataset.org/annotations/annotations_trainval2017.zip
      archive: zip
      entries: [annotations/captions_train2017.json]
synonyms:
  paths: [tai-dpt/synonyms_COCO.txt]
  sources:
    - url: https://raw.githubusercontent.com/guozix/TaI-DPT/1333ecaa32bfffb4f2eb916f5532afb88ac457fe/suppl/synonyms_COCO.txt
      checksum: sha256:80b97ff961d58b66bb9cfbff69e798d841fefd707a35e97b9491bd7d62f31d47
