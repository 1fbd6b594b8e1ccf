name: VOC2007
credit: Everingham et al., 2010
reader: voc
layout:
  folder: VOCdevkit/VOC2007
  classes: [aeroplane, bicycle, bird, boat, bottle, bus, car, cat, chair, cow, diningtable, dog, horse,
    motorbike, person, pottedplant, sheep, sofa, train, tvmonitor]
official:
  classes: 20
  train: 5011
  test: 4952
multi_label: true
files:
  - paths: [VOCdevkit/VOC2007/ImageSets/Main/trainval.txt]
    sources:
      - url: https://thor.robots.ox.ac.uk/pascal/VOC/voc2007/VOCtrainval_06-Nov-2007.tar
        checksum: md5:c52e279531787c972589f7e41ab4ae64
        archive: tar
        merge: VOCdevkit
  - paths: [VOCdevkit/VOC2007/ImageSets/Main/test.txt]
    sources:
      - url: https://thor.robots.ox.ac.uk/pascal/VOC/voc2007/VOCtest_06-Nov-2007.tar
        checksum: md5:b6e924de25625d8de591ea690078ad9f
        archive: tar
        merge: VOCdevkit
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
