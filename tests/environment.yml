# What the tests check against, and the linters. requirements.txt is the same list for pip.
name: tenon-tests
channels:
  - conda-forge
dependencies:
  - python=3.12
  - pytorch-cpu
  - transformers>=5
  - tokenizers
  - sentencepiece
  - jinja2
  - jsonschema
  - protobuf
  - numpy
  - safetensors
  - pytest
  - ruff
  - mypy
  - typing_extensions
  - clang-tools=22
  - clang-22  # the headers that clang-tidy needs
  - llama.cpp=9222=cpu*  # not on pip: its tests are skipped there
  - pip
  - pip:
      - compressed-tensors
      - gguf
      - onnx==1.24.*  # its node tests grow with each version
      - onnxruntime
      - openai
      - prometheus-client
      - selenium
