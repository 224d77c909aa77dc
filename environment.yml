# From the clone:  conda env create -f environment.yml
name: feedlab
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11
  - accelerate>=1.13
  - beautifulsoup4>=4.12
  - datasets>=4.0
  - dill>=0.3.8
  - filelock>=3.12
  - google-crc32c>=1.6
  - huggingface_hub>=1.0
  - ipywidgets>=7.7
  - jupyterlab>=4.0
  - matplotlib-base>=3.10
  - nbval>=0.11
  - numpy>=2.0
  - packaging>=23
  - pandas>=2.2
  - pillow>=11.3
  - pip
  - platformdirs>=4.0
  - protobuf>=5.26
  - psutil>=5.9
  - pyarrow>=15
  - pyinstrument>=5.0
  - pysoundfile>=0.13
  - pytorch>=2.10
  - torchaudio>=2.10
  - torchcodec>=0.10
  - torchvision>=0.25
  - tqdm>=4.66
  - transformers>=5.9
  - typer  # transformers needs it, and pip would otherwise fetch it
  - pip:
      - -e .
