# Uses the action as a port's repository would.
name: action
on: [push, pull_request]
permissions:
  contents: read
jobs:
  node-port:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: ./
        with:
          adapter: node conformance/ports/node/adapter.mjs
          profiles: registry frames
          strict: true
