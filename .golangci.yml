version: "2"
linters:
  default: standard
  enable:
    - errorlint
    - misspell
    - nolintlint
    - revive
    - unconvert
  settings:
    revive:
      rules:
        - name: exported
          arguments: [disableStutteringCheck]
        - name: package-comments
        - name: context-as-argument
        - name: error-strings
        - name: indent-error-flow
  exclusions:
    rules:
      # A(x*y) rounds the product, which forbids a fused multiply-add. The linter
      # knows that of float32 and float64, but not of a type parameter.
      - linters: [unconvert]
        source: '\bA\(.*\*'
formatters:
  enable:
    - gofmt
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
