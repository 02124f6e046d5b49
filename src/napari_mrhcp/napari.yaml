name: napari-mrhcp
display_name: MR-HCP
categories: [Annotation, Segmentation, Measurement]
contributions:
  commands:
    - id: napari-mrhcp.dock
      title: Label objects
      python_name: napari_mrhcp.ui.dock:Dock
    - id: napari-mrhcp.neutrophils
      title: Download two neutrophil micrographs
      python_name: napari_mrhcp.demo.samples:neutrophil_micrographs
    - id: napari-mrhcp.blood_smears
      title: Download blood smears
      python_name: napari_mrhcp.demo.samples:blood_smears
  widgets:
    - command: napari-mrhcp.dock
      display_name: Label objects
  sample_data:
    - command: napari-mrhcp.neutrophils
      key: neutrophils
      display_name: Neutrophil micrographs (download)
    - command: napari-mrhcp.blood_smears
      key: blood_smears
      display_name: Blood smears (download)
  menus:
    napari/layers/classify:
      - command: napari-mrhcp.dock
    napari/layers/segment:
      - command: napari-mrhcp.dock
