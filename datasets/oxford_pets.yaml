name: OxfordPets
credit: Parkhi et al., 2012
reader: split_file
layout:
  split: oxford_pets/split_zhou_OxfordPets.json
  images: oxford_pets/images
official:
  classes: 37
  train: 2944
  val: 736
  test: 3669
  digest: 927f966d94c2896f
template: a photo of a {}, a type of pet.
files:
  - paths: [oxford_pets/split_zhou_OxfordPets.json]
    sources:
      - url: https://raw.githubusercontent.com/linzhiqiu/cross_modal_adaptation/ac9077ee4e422f768c9b9109551468605e33ec9a/splits/split_zhou_OxfordPets.json
        checksum: sha256:d7f3ffe65b3919f95132e51422894ae18686b83c331fd8c0adcdc3dc2de6301e
      - url: https://drive.google.com/uc?id=1501r8Ber4nNKvmlFVQZ8SeUHTcdTTEqs
  - paths: [oxford_pets/images]
    sources:
      - url: https://www.robots.ox.ac.uk/~vgg/data/pets/data/images.tar.gz
        checksum: md5:5c4f3ee8e5d25df40f4fd59a7f44e54c
        archive: tar
        entries: [images]
descriptions:
  paths: [gpt4_data/oxford_pets.pt]
  sources:
    - url: https://raw.githubusercontent.com/mayug/VDT-Adapter/acece943215deb73545bfa3d005e5de5f5cfec9b/gpt4_data/oxford_pets.pt
      checksum: sha256:cb2be4f1ec95d944458e6be3fb6363320fb737bc2eb9049912a1bb73a869da94
  help: Download it in a browser and put it there, or set TRAINER.IDAPL.DESCRIPTIONS False.
