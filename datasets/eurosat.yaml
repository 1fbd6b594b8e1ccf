name: EuroSAT
credit: Helber et al., 2019
reader: split_file
layout:
  split: eurosat/split_zhou_EuroSAT.json
  images: eurosat/2750
official:
  classes: 10
  train: 13500
  val: 5400
  test: 8100
  digest: 03ed9d45f6fdf768
template: a centered satellite photo of {}.
files:
  - paths: [eurosat/split_zhou_EuroSAT.json]
    sources:
      - url: https://raw.githubusercontent.com/linzhiqiu/cross_modal_adaptation/ac9077ee4e422f768c9b9109551468605e33ec9a/splits/split_zhou_EuroSAT.json
        checksum: sha256:541503a77d0b26b735d85ec7a3e672804fe0aa466c2e5f07da772cc6c0af8ad2
      - url: https://drive.google.com/uc?id=1Ip7yaCWFi0eaOFUGga0lUdVi_DDQth1o
  - paths: [eurosat/2750]
    sources:
      - url: https://huggingface.co/datasets/torchgeo/eurosat/resolve/c877bcd43f099cd0196738f714544e355477f3fd/EuroSAT.zip
        checksum: md5:c8fa014336c82ac7804f0398fcb19387
        archive: zip
        entries: ['2750']
      - url: http://madm.dfki.de/files/sentinel/EuroSAT.zip
        checksum: md5:c8fa014336c82ac7804f0398fcb19387
        archive: zip
        entries: ['2750']
descriptions:
  paths: [gpt4_data/eurosat.pt]
  sources:
    - url: https://raw.githubusercontent.com/mayug/VDT-Adapter/acece943215deb73545bfa3d005e5de5f5cfec9b/gpt4_data/eurosat.pt
      checksum: sha256:9ce6cbfc053ea1a418592ffb7e3f1afb4ab03f472a844cac607212a2990b90a3
  help: Download it in a browser and put it there, or set TRAINER.IDAPL.DESCRIPTIONS False.
