version: "2"
run:
  tests: true
linters:
  default: standard
  enable: [depguard, errorlint, misspell, nolintlint, unconvert]
  settings:
    depguard:
      rules:
        system-calls:
          files: ["**/comm/*.go", "**/window/**/*.go", "**/window/*.go", "**/mutex/*.go", "**/rma/*.go", "!**/bench/**", "!$test"]
          deny:
            - pkg: golang.org/x/sys/unix
              desc: system calls belong to the transports and to internal packages
  exclusions:
    presets: [std-error-handling]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
formatters:
  enable: [gofmt]
