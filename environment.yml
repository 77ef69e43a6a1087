# Everything for a Linux machine with NVIDIA GPUs: micromamba create -f environment.yml
# verl 0.10.0 runs on Python up to 3.12, and the other pins are those that it names for its vLLM backend.
# A verl launch needs nothing more. `make resolve-environment` checks that these pins resolve together.
name: cotlen
channels: [conda-forge]
dependencies:
  - python=3.12
  - bubblewrap
  - pip
  - pip:
      - torch==2.14.0
      - transformers==5.18.0
      - vllm==0.34.0
      - verl==0.10.0
      - -e .[book,test,sample,slurm,verl]
