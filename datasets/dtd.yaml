name: DescribableTextures
credit: Cimpoi et al., 2014
reader: split_file
layout:
  split: dtd/split_zhou_DescribableTextures.json
  images: dtd/images
official:
  classes: 47
  train: 2820
  val: 1128
  test: 1692
  digest: e727d3e9ed14bbe3
template: '{} texture.'
files:
  - paths: [dtd/split_zhou_DescribableTextures.json]
    sources:
      - url: https://raw.githubusercontent.com/linzhiqiu/cross_modal_adaptation/ac9077ee4e422f768c9b9109551468605e33ec9a/splits/split_zhou_DescribableTextures.json
        checksum: sha256:f26ebeccd2b58e68d70f07a0dc39fe49bf7b69024bac34396b954dfd87969c38
      - url: https://drive.google.com/uc?id=1u3_QfB467jqHgNXC00UIzbLZRQCg2S7x
  - paths: [dtd/images]
    sources:
      - url: https://www.robots.ox.ac.uk/~vgg/data/dtd/download/dtd-r1.0.1.tar.gz
        checksum: md5:fff73e5086ae6bdbea199a49dfb8a4c1
        archive: tar
descriptions:
  paths: [gpt4_data/dtd.pt]
  sources:
    - url: https://raw.githubusercontent.com/mayug/VDT-Adapter/acece943215deb73545bfa3d005e5de5f5cfec9b/gpt4_data/dtd.pt
      checksum: sha256:379fe1596d424d0dc2897a188411be9031a31401d102aa10d5eb7b354af1a15b
  help: Download it in a browser and put it there, or set TRAINER.IDAPL.DESCRIPTIONS False.
