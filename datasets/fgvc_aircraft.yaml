name: FGVCAircraft
credit: Maji et al., 2013
reader: variant_lists
layout:
  folder: fgvc_aircraft
official:
  classes: 100
  train: 3334
  val: 3333
  test: 3333
template: a photo of a {}, a type of aircraft.
files:
  - paths:
      - fgvc_aircraft/images
      - fgvc_aircraft/variants.txt
      - fgvc_aircraft/images_variant_train.txt
      - fgvc_aircraft/images_variant_val.txt
      - fgvc_aircraft/images_variant_test.txt
    sources:
      - url: https://www.robots.ox.ac.uk/~vgg/data/fgvc-aircraft/archives/fgvc-aircraft-2013b.tar.gz
        archive: tar
        entries:
          - fgvc-aircraft-2013b/data/images
          - fgvc-aircraft-2013b/data/variants.txt
          - fgvc-aircraft-2013b/data/images_variant_train.txt
          - fgvc-aircraft-2013b/data/images_variant_val.txt
          - fgvc-aircraft-2013b/data/images_variant_test.txt
descriptions:
  paths: [gpt4_data/fgvc_aircraft.pt]
  sources:
    - url: https://raw.githubusercontent.com/mayug/VDT-Adapter/acece943215deb73545bfa3d005e5de5f5cfec9b/gpt4_data/fgvc_aircraft.pt
      checksum: sha256:961f96c2f42566e098b33e90045ca2714d589764fcfa1782514faba53af3ebe1
  help: Download it in a browser and put it there, or set TRAINER.IDAPL.DESCRIPTIONS False.
