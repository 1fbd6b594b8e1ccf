name: ImageNetV2
credit: Recht et al., 2019
reader: wnid_folders
layout:
  names: imagenetv2/classnames.txt
  parts:
    test: imagenetv2/imagenetv2-matched-frequency-format-val
  numbered: true
official:
  classes: 1000
  test: 10000
namespace: WordNet
files:
  - paths: [imagenetv2/classnames.txt]
    sources:
      - url: https://drive.google.com/uc?id=1-61f_ol79pViBFDG_IDlUQSwoLcn2XXF
  - paths: [imagenetv2/imagenetv2-matched-frequency-format-val]
    sources:
      - url: https://huggingface.co/datasets/vaishaal/ImageNetV2/resolve/main/imagenetv2-matched-frequency.tar.gz
        archive: tar
descriptions:
  paths: [gpt4_data/imagenet.pt]
  sources:
    - url: https://raw.githubusercontent.com/mayug/VDT-Adapter/acece943215deb73545bfa3d005e5de5f5cfec9b/gpt4_data/imagenet.pt
      checksum: sha256:329c0e963790549138486d4af85cdac0ef9595dda371de00d8e33f95430fa834
  help: Download it in a browser and put it there, or set TRAINER.IDAPL.DESCRIPTIONS False.
