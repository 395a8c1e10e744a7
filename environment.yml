# What building nettune needs, for Linux other than Debian. See docs/installing.md.
name: nettune
channels:
  - conda-forge
  - nodefaults
dependencies:
  - gcc_linux-64 =12
  - gxx_linux-64 =12
  - cmake >=3.25
  - ninja
  - llvmdev =19.1
  - lld =19.1
  - zlib
  - zstd
  - libprotobuf
  - libonnx
  - libxgboost =1.7.*=cpu*
  - tbb-devel
  - nlohmann_json
  - simdjson >=3
  - cli11
  - fmt =9
  - libzip
  - xxhash
  - cpu_features >=0.7
  - leveldb
  - isa-l
  - python >=3.11
  - pip
