# The nucleated cells and platelets of a stained smear of peripheral blood.
groups:
  Granulocyte:
    - name: Segmented neutrophil
      description: Two to five lobes joined by threads
    - name: Band neutrophil
      description: A curved nucleus of even width
    - name: Eosinophil
      description: Coarse orange-red granules
    - name: Basophil
      description: Dark granules that hide the nucleus
  Immature granulocyte:
    - name: Promyelocyte
      description: Large, with nucleoli and dark granules
    - name: Myelocyte
      description: A round nucleus with no nucleoli
    - name: Metamyelocyte
      description: A kidney-shaped nucleus
  Mononuclear:
    - name: Lymphocyte
      description: A dense round nucleus, little cytoplasm
    - name: Monocyte
      description: Large, grey-blue, with a folded nucleus
  Other:
    - name: Erythroblast
      description: A red cell with a small dark nucleus
    - name: Platelet
      description: Tiny and granular, with no nucleus
confusable:
  - [Segmented neutrophil, Band neutrophil]
  - [Myelocyte, Metamyelocyte]
