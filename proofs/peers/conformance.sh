#!/bin/bash
# The official conformance suite, for both eras. Needs cairn-proofs, and `npm install` in this directory.
cd "$(dirname "$0")" || exit
source ./common.sh

url=http://127.0.0.1:18931/mcp
start harness cairn-proofs conformance 18931
await curl -s "$url"
for revision in 2025-11-25 2026-07-28; do
  npx conformance server --url "$url" --requirements $revision --expected-failures "left-out-$revision.yml"
done
# The requirement sets run these without scoring them.
npx conformance server --url "$url" --scenario http-header-validation
npx conformance server --url "$url" --scenario json-schema-2020-12
