name: OxfordFlowers
credit: Nilsback and Zisserman, 2008
reader: split_file
layout:
  split: oxford_flowers/split_zhou_OxfordFlowers.json
  images: oxford_flowers/jpg
official:
  classes: 102
  train: 4093
  val: 1633
  test: 2463
  digest: f7eeb3db9443f62a
template: a photo of a {}, a type of flower.
files:
  - paths: [oxford_flowers/split_zhou_OxfordFlowers.json]
    sources:
      - url: https://raw.githubusercontent.com/linzhiqiu/cross_modal_adaptation/ac9077ee4e422f768c9b9109551468605e33ec9a/splits/split_zhou_OxfordFlowers.json
        checksum: sha256:2f50c42fc1a17ca13c271cb4269b1347bdb43d2be672e34f74a4e4cbfbcca794
      - url: https://drive.google.com/uc?id=1Pp0sRXzZFZq15zVOzKjKBu4A9i01nozT
  - paths: [oxford_flowers/jpg]
    sources:
      - url: https://www.robots.ox.ac.uk/~vgg/data/flowers/102/102flowers.tgz
        checksum: md5:52808999861908f626f3c1f4e79d11fa
        archive: tar
        entries: [jpg]
descriptions:
  paths: [gpt4_data/oxford_flowers.pt]
  sources:
    - url: https://raw.githubusercontent.com/mayug/VDT-Adapter/acece943215deb73545bfa3d005e5de5f5cfec9b/gpt4_data/oxford_flowers.pt
      checksum: sha256:3035442bb7630710aa9f47050bf992a1640896a141532db170edbcbf9d6dca92
  help: Download it in a browser and put it there, or set TRAINER.IDAPL.DESCRIPTIONS False.
