#!/usr/bin/env bash
# Tries `muster mcp` with the official TypeScript client, and with the protocol's conformance scenarios.
#
# Usage: tools/trials/mcp/run.sh WORK-FOLDER. It needs Node 20, npm, and `make lint` to have made .venv.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
export PATH=$here/../../../.venv/bin:$PATH
mkdir -p "$1" && cd "$1"

# Later releases of the scenarios need Node 22.
npm install --silent --prefix . @modelcontextprotocol/sdk@1 @modelcontextprotocol/conformance@0.1.13
cp "$here"/*.mjs .
node client.mjs "$(mktemp -d "$PWD/run.XXXXXX")"
node scenarios.mjs "$(mktemp -d "$PWD/run.XXXXXX")" server-initialize ping tools-list
