version: v2
inputs:
  - directory: ../../protos
managed:
  enabled: true
  override:
    - {file_option: go_package_prefix, value: ask/gen}
plugins:
  - {local: [go, tool, protoc-gen-go], out: gen, opt: paths=source_relative}
  - {local: [go, tool, protoc-gen-go-grpc], out: gen, opt: paths=source_relative}
