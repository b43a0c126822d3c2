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
        # Imports point down: each layer may import itself and those before it. See docs/architecture.md.
        layer-base:
          files: ["${base-path}/arch/**", "${base-path}/rma/**", "${base-path}/internal/sys/**",
            "${base-path}/internal/datatype/**", "${base-path}/internal/sorted/**", "${base-path}/internal/errcodec/**",
            "${base-path}/internal/settings/**", "${base-path}/internal/progress/request/**", "!$test"]
          allow: [$gostd, golang.org/x/sys, github.com/onesided/onesided/arch, github.com/onesided/onesided/rma,
            github.com/onesided/onesided/internal/sys, github.com/onesided/onesided/internal/datatype,
            github.com/onesided/onesided/internal/sorted, github.com/onesided/onesided/internal/errcodec,
            github.com/onesided/onesided/internal/settings, github.com/onesided/onesided/internal/progress/request]
        layer-transports:
          files: ["${base-path}/ib/**", "${base-path}/internal/transport/**", "${base-path}/internal/memory/**",
            "${base-path}/internal/bootstrap/**", "${base-path}/internal/observe/**", "!**/transporttest/**", "!$test"]
          allow: [$gostd, golang.org/x/sys, github.com/onesided/onesided/arch, github.com/onesided/onesided/rma,
            github.com/onesided/onesided/internal/sys, github.com/onesided/onesided/internal/datatype,
            github.com/onesided/onesided/internal/sorted, github.com/onesided/onesided/internal/errcodec,
            github.com/onesided/onesided/internal/settings, github.com/onesided/onesided/internal/progress/request,
            github.com/onesided/onesided/ib, github.com/onesided/onesided/internal/transport,
            github.com/onesided/onesided/internal/memory, github.com/onesided/onesided/internal/bootstrap,
            github.com/onesided/onesided/internal/observe]
        layer-rank:
          files: ["${base-path}/internal/progress/**", "${base-path}/internal/route/**", "${base-path}/internal/membership/**",
            "${base-path}/internal/deadlock/**", "${base-path}/internal/node/**", "!$test"]
          allow: [$gostd, golang.org/x/sys, github.com/onesided/onesided/arch, github.com/onesided/onesided/rma,
            github.com/onesided/onesided/internal/sys, github.com/onesided/onesided/internal/datatype,
            github.com/onesided/onesided/internal/sorted, github.com/onesided/onesided/internal/errcodec,
            github.com/onesided/onesided/internal/settings, github.com/onesided/onesided/ib,
            github.com/onesided/onesided/internal/transport, github.com/onesided/onesided/internal/memory,
            github.com/onesided/onesided/internal/bootstrap, github.com/onesided/onesided/internal/observe,
            github.com/onesided/onesided/internal/progress, github.com/onesided/onesided/internal/route,
            github.com/onesided/onesided/internal/membership, github.com/onesided/onesided/internal/node,
            github.com/onesided/onesided/internal/deadlock]
        layer-groups:
          files: ["${base-path}/internal/group/**", "${base-path}/internal/message/**", "${base-path}/internal/collective/**",
            "${base-path}/internal/communicator/**", "${base-path}/internal/lock/**", "!$test"]
          allow: [$gostd, golang.org/x/sys, github.com/onesided/onesided/arch, github.com/onesided/onesided/rma,
            github.com/onesided/onesided/internal/sys, github.com/onesided/onesided/internal/datatype,
            github.com/onesided/onesided/internal/sorted, github.com/onesided/onesided/internal/errcodec,
            github.com/onesided/onesided/internal/settings, github.com/onesided/onesided/ib,
            github.com/onesided/onesided/internal/transport, github.com/onesided/onesided/internal/memory,
            github.com/onesided/onesided/internal/bootstrap, github.com/onesided/onesided/internal/observe,
            github.com/onesided/onesided/internal/progress, github.com/onesided/onesided/internal/route,
            github.com/onesided/onesided/internal/membership, github.com/onesided/onesided/internal/node,
            github.com/onesided/onesided/internal/group, github.com/onesided/onesided/internal/message,
            github.com/onesided/onesided/internal/collective, github.com/onesided/onesided/internal/communicator,
            github.com/onesided/onesided/internal/lock]
        layer-window-core:
          files: ["${base-path}/internal/win/**", "!$test"]
          allow: [$gostd, golang.org/x/sys, github.com/onesided/onesided/arch, github.com/onesided/onesided/rma,
            github.com/onesided/onesided/internal/sys, github.com/onesided/onesided/internal/datatype,
            github.com/onesided/onesided/internal/sorted, github.com/onesided/onesided/internal/errcodec,
            github.com/onesided/onesided/internal/settings, github.com/onesided/onesided/ib,
            github.com/onesided/onesided/internal/transport, github.com/onesided/onesided/internal/memory,
            github.com/onesided/onesided/internal/bootstrap, github.com/onesided/onesided/internal/observe,
            github.com/onesided/onesided/internal/progress, github.com/onesided/onesided/internal/route,
            github.com/onesided/onesided/internal/membership, github.com/onesided/onesided/internal/node,
            github.com/onesided/onesided/internal/group, github.com/onesided/onesided/internal/message,
            github.com/onesided/onesided/internal/collective, github.com/onesided/onesided/internal/communicator,
            github.com/onesided/onesided/internal/lock, github.com/onesided/onesided/internal/win]
        layer-comm:
          files: ["${base-path}/comm/**", "!$test"]
          deny: [{pkg: github.com/onesided/onesided/window, desc: it is a layer above}, {pkg:
            github.com/onesided/onesided/mutex, desc: it is a layer above}, {pkg:
            github.com/onesided/onesided/internal/win, desc: it is a layer above}, {pkg:
            github.com/onesided/onesided/internal/lock, desc: it is a layer above}]
        layer-window:
          files: ["${base-path}/window/**", "!$test"]
          deny: [{pkg: github.com/onesided/onesided/mutex, desc: it is a layer above}]
  exclusions:
    presets: [std-error-handling]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
formatters:
  enable: [gofmt]
