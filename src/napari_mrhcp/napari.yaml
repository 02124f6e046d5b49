name: napari-mrhcp
display_name: MR-HCP
categories: [Annotation, Segmentation, Measurement]
contributions:
  commands:
    - id: napari-mrhcp.dock
      title: Label objects
      python_name: napari_mrhcp.ui.dock:Dock
    - id: napari-mrhcp.synthetic
      title: Draw a synthetic micrograph
      python_name: napari_mrhcp.demo.samples:synthetic_micrograph
    - id: napari-mrhcp.neutrophils
      title: Download two neutrophil micrographs
      python_name: napari_mrhcp.demo.samples:neutrophil_micrographs
    - id: napari-mrhcp.blood_smears
      title: Download blood smears
      python_name: napari_mrhcp.demo.samples:blood_smears
    - id: napari-mrhcp.read
      title: Open a project, annotations or a vendor's image
      python_name: napari_mrhcp.ui.reader:get_reader
    - id: napari-mrhcp.write
      title: Export an image's objects
      python_name: napari_mrhcp.ui.writers:write_objects
  readers:
    - command: napari-mrhcp.read
      accepts_directories: true
      filename_patterns: [
        "*.mrhcp", "*.xml", "*.json", "*.geojson", "*.roi", "*.zip",
        "*.dm3", "*.dm4", "*.mrc", "*.mrcs", "*.rec", "*.st", "*.czi", "*.nd2", "*.lif",
      ]
  writers:
    - command: napari-mrhcp.write
      display_name: MR-HCP objects
      layer_types: [image]
      filename_extensions: [.csv, .xlsx, .json, .xml, .geojson, .zip]
  widgets:
    - command: napari-mrhcp.dock
      display_name: Label objects
  sample_data:
    - command: napari-mrhcp.synthetic
      key: synthetic
      display_name: Synthetic micrograph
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
