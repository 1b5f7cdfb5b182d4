version: "2"
linters:
  default: standard
  enable: [bodyclose, copyloopvar, depguard, misspell, nolintlint, revive, unconvert, unparam, usestdlibvars]
  settings:
    depguard:
      rules:
        reexec: # they take over in init, so they must not wait for fmt, strings or reflect
          files: ["**/internal/reexec/**", "!$test"]
          list-mode: strict
          allow: [cmp$, errors$, io$, io/fs$, maps$, os$, os/signal$, path$, runtime$, slices$, strconv$, sync$, sync/atomic$, syscall$, time$, unsafe$, github.com/srtkit/srtkit/internal/reexec/]
        # Each rule denies one layer to all the layers below it. CONTRIBUTING.md lists them.
        settings:
          files: ["**/internal/{base,reexec}/**", "!$test"]
          deny:
            - { pkg: github.com/srtkit/srtkit/internal/settings, desc: the import points upward }
            - { pkg: github.com/srtkit/srtkit/srtexec/settings, desc: the import points upward }
        host:
          files: ["**/internal/{base,reexec,settings}/**", "**/srtexec/settings/**", "!$test"]
          deny:
            - { pkg: github.com/srtkit/srtkit/internal/host, desc: the import points upward }
        git:
          files: ["**/internal/{base,reexec,settings,host}/**", "**/srtexec/settings/**", "!$test"]
          deny:
            - { pkg: github.com/srtkit/srtkit/internal/git, desc: the import points upward }
            - { pkg: github.com/srtkit/srtkit/internal/network, desc: the import points upward }
            - { pkg: github.com/srtkit/srtkit/internal/srt, desc: the import points upward }
            - { pkg: github.com/srtkit/srtkit/internal/violation, desc: the import points upward }
        policy:
          files: ["**/internal/{base,reexec,settings,host,git,network,srt,violation}/**", "**/srtexec/settings/**", "!$test"]
          deny:
            - { pkg: github.com/srtkit/srtkit/internal/policy, desc: the import points upward }
        advice:
          files: ["**/internal/{base,reexec,settings,host,git,network,srt,violation,policy}/**", "**/srtexec/settings/**", "!$test"]
          deny:
            - { pkg: github.com/srtkit/srtkit/internal/advice, desc: the import points upward }
            - { pkg: github.com/srtkit/srtkit/internal/guard, desc: the import points upward }
            - { pkg: github.com/srtkit/srtkit/internal/mount, desc: the import points upward }
        sandbox:
          files: ["**/internal/{base,reexec,settings,host,git,network,srt,violation,policy,advice,guard,mount}/**", "**/srtexec/settings/**", "!$test"]
          deny:
            - { pkg: github.com/srtkit/srtkit/internal/sandbox, desc: the import points upward }
        command:
          files: ["**/internal/{base,reexec,settings,host,git,network,srt,violation,policy,advice,guard,mount,sandbox}/**", "**/srtexec/settings/**", "!$test"]
          deny:
            - { pkg: github.com/srtkit/srtkit/internal/command, desc: the import points upward }
        assertion:
          files: ["**/internal/{base,reexec,settings,host,git,network,srt,violation,policy,advice,guard,mount,sandbox,command}/**", "**/srtexec/settings/**", "!$test"]
          deny:
            - { pkg: github.com/srtkit/srtkit/internal/assertion, desc: the import points upward }
            - { pkg: github.com/srtkit/srtkit/internal/branch, desc: the import points upward }
        srtexec:
          files: ["**/internal/{base,reexec,settings,host,git,network,srt,violation,policy,advice,guard,mount,sandbox,command,assertion,branch}/**", "**/srtexec/settings/**", "!$test"]
          deny:
            - { pkg: github.com/srtkit/srtkit/srtexec$, desc: the import points upward }
        doctor:
          files: ["**/internal/{base,reexec,settings,host,git,network,srt,violation,policy,advice,guard,mount,sandbox,command,assertion,branch}/**", "**/srtexec/**", "!$test"]
          deny:
            - { pkg: github.com/srtkit/srtkit/internal/doctor, desc: the import points upward }
            - { pkg: github.com/srtkit/srtkit/internal/runconfig, desc: the import points upward }
        srttest:
          files: ["**/internal/{base,reexec,settings,host,git,network,srt,violation,policy,advice,guard,mount,sandbox,command,assertion,branch,doctor,runconfig}/**", "**/srtexec/**", "!$test"]
          deny:
            - { pkg: github.com/srtkit/srtkit/srttest, desc: the import points upward }
            - { pkg: github.com/srtkit/srtkit/internal/testutil, desc: the import points upward }
    staticcheck:
      checks: [all, -QF1008, -ST1000, -ST1003, -ST1016, -ST1020, -ST1021, -ST1022] # naming an embedded field is often clearer
    misspell:
      locale: ""
  exclusions:
    presets: [std-error-handling, common-false-positives]
formatters:
  enable: [gofmt]
