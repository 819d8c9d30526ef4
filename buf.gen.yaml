version: v2
clean: true
plugins:
  - local: protoc-gen-ts_proto
    out: packages/protocol/src/gen
    strategy: all
    opt:
      - oneof=unions-value
      - stringEnums=true
      - enumsAsLiterals=true
      - unrecognizedEnum=false
      - outputServices=generic-definitions
      - emitDefaultValues=json-methods
      - useUnknownForValue=true
      - useExactTypes=false
      - exportCommonSymbols=false
      - importSuffix=.ts
      - annotateFilesWithVersion=false
