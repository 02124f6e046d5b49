name: napari-mrhcp
display_name: MR-HCP
