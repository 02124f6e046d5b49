# The ultrastructures of neutrophils in transmission electron micrographs.
groups:
  Light granules:
    - Secondary granule # non-specific
    - Tertiary granule # gelatinase
  Dark granules:
    - Specific granule
    - Primary granule # azurophilic
  Vesicles:
    - Empty vesicle
    - Emptying vesicle
  Vacuoles:
    - Vacuole
confusable:
  - [Specific granule, Primary granule]
  - [Empty vesicle, Emptying vesicle]
