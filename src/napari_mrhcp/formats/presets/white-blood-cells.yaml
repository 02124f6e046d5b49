# The nucleated cells and platelets of a stained smear of peripheral blood.
groups:
  Granulocyte: [Segmented neutrophil, Band neutrophil, Eosinophil, Basophil]
  Immature granulocyte: [Promyelocyte, Myelocyte, Metamyelocyte]
  Mononuclear: [Lymphocyte, Monocyte]
  Other: [Erythroblast, Platelet]
confusable:
  - [Segmented neutrophil, Band neutrophil]
  - [Myelocyte, Metamyelocyte]
