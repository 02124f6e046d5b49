# The ultrastructures of neutrophils in transmission electron micrographs.
groups:
  Light granules:
    - name: Secondary granule
      description: Pale grey and large (non-specific)
    - name: Tertiary granule
      description: Pale grey and small (gelatinase)
  Dark granules:
    - name: Specific granule
      description: Dark and small, often oval or a rod
    - name: Primary granule
      description: Dark, large and round (azurophilic)
  Vesicles:
    - name: Empty vesicle
      description: A membrane around a clear inside
    - name: Emptying vesicle
      description: A membrane around a remnant
  Vacuoles:
    - name: Vacuole
      description: A clear space, larger than granules
confusable:
  - [Specific granule, Primary granule]
  - [Empty vesicle, Emptying vesicle]
