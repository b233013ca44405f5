#!/bin/bash
# Remotes on a real S3 server on loopback. Needs cairn and SeaweedFS's weed.
# With arguments, it runs them as a command against that server instead.
source "$(dirname "$0")/common.sh"

export AWS_ACCESS_KEY_ID=proofs AWS_SECRET_ACCESS_KEY=proofs-key AWS_REGION=us-east-1
export AWS_ENDPOINT=http://127.0.0.1:18333
cat >"$scratch/s3.json" <<END
{"identities": [{"name": "proofs", "actions": ["Admin", "Read", "Write", "List"],
  "credentials": [{"accessKey": "$AWS_ACCESS_KEY_ID", "secretKey": "$AWS_SECRET_ACCESS_KEY"}]}]}
END
mkdir "$scratch/data"
s3() { curl -sSf --max-time 30 --aws-sigv4 aws:amz:us-east-1:s3 -u "$AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY" \
  -H "x-amz-content-sha256: UNSIGNED-PAYLOAD" "${@:2}" "$AWS_ENDPOINT/$1"; }
start_s3() {
  start weed weed server -dir="$scratch/data" -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false \
    -master.port=19333 -volume.port=18080 -filer.port=18888 -volume.max=64 -master.volumeSizeLimitMB=512 \
    -s3 -s3.port=18333 -s3.config="$scratch/s3.json"
  await s3 ""
}
start_s3
await s3 team -X PUT
await s3 team/ready -X PUT -d ready --max-time 2
if (($#)); then
  "$@"
  exit
fi

manual=$(realpath "$(dirname "$0")/../../docs/sharing.md")
cd "$scratch" || exit
remote=s3://team/cairn
on() { cairn --quiet --store "$scratch/store-$1" "${@:2}"; }

echo "four stores push at once, each a stash and an edit of one history"
base=$(on 1 evo add --subject plan --content base)
on 1 push $remote
pushes=()
for n in 1 2 3 4; do
  mkdir -p "tree$n/empty"
  head -c 3000000 /dev/urandom >"tree$n/large"
  echo shared >"tree$n/shared"
  on $n pull $remote
  on $n evo add --parent "$base" --content "edit $n"
  on $n save "tree$n" --name "tree$n"
done
for n in 1 2 3 4; do
  on $n push $remote &
  pushes+=($!)
done
for push in "${pushes[@]}"; do wait "$push"; done
on all pull $remote
for n in 1 2 3 4; do
  on all restore "tree$n" --to "copy$n"
  diff -r "tree$n" "copy$n"
done
test "$(on all evo head plan | wc -l)" = 4

echo "the manual's example, with CI and the laptop in homes of their own"
await s3 example-bucket -X PUT
mkdir -p ci/test-output laptop
{ seq -f 'test %g ... ok' 5000; echo 'FAILED: planted_marker timed out'; } >ci/test-output/test.log
echo '<report/>' >ci/test-output/report.xml
example() (
  cd "$2" || exit
  export HOME=$PWD XDG_CONFIG_HOME=$PWD/config BUILD=1234 CAIRN_REMOTE_KEY="the key of this team"
  bash -e <(awk -v wanted="$1" '/^```/ { inside = $0 == "```sh" && ++block == wanted; next } inside' "$manual")
)
keys() { s3 "example-bucket?list-type=2" | grep -o '<Key>[^<]*' | cut -c6-; }
example 1 ci
test "$(example 2 laptop | grep -c planted_marker)" -ge 2
cmp ci/test-output/report.xml laptop/evidence/report.xml
for key in $(keys); do echo "$key" && s3 "example-bucket/$key"; done >bucket
hash=$(cairn --store ci/.cas info latest --json | grep content_hash | cut -d'"' -f4)
test "$(grep -caE "planted_marker|report.xml|build.1234|$hash" bucket)" = 0
example 3 laptop | grep "holds 1 stash"
cairn --store ci/.cas ttl latest 0s
CAIRN_REMOTE_KEY="the key of this team" cairn --store ci/.cas push s3://example-bucket/cairn
example 3 laptop | grep "holds 0 stashes"
test "$(keys | grep -c pack)" = 0

echo "a profile signs in"
printf '[profile team]\nendpoint_url = %s\ncredential_process = cat %s\n' "$AWS_ENDPOINT" "$scratch/keys" >config
echo "{\"Version\": 1, \"AccessKeyId\": \"$AWS_ACCESS_KEY_ID\", \"SecretAccessKey\": \"$AWS_SECRET_ACCESS_KEY\"}" >keys
AWS_ACCESS_KEY_ID='' AWS_SECRET_ACCESS_KEY='' AWS_ENDPOINT='' AWS_CONFIG_FILE=config AWS_PROFILE=team on all list --remote $remote | grep tree4

echo "each failure has its own message"
AWS_SECRET_ACCESS_KEY=wrong refuses "refuses these credentials" on all push $remote
refuses "bucket does not exist" on all push s3://missing/cairn
refuses "bucket does not exist" on all pull s3://missing/cairn

echo "a killed push is resumed, and goes on when its server has died and come back"
head -c 400000000 /dev/urandom >tree1/large
on 1 save tree1 --name big
packs() { s3 "team?list-type=2&prefix=cairn%2Fpacks%2F" | grep -o '<Key>' | wc -l; }
before=$(packs)
cairn --quiet --store "$scratch/store-1" push $remote &
push=$!
until (($(packs) > before + 2)); do sleep 0.05; done
kill -9 $push
on all pull $remote
refuses "not found" on all info big
before=$(packs)
on 1 push $remote --json >pushed &
push=$!
until (($(packs) > before + 2)); do sleep 0.05; done
kill -9 "${servers[-1]}"
refuses "the remote failed" on all pull $remote
start_s3
wait $push
(($(grep '"bytes"' pushed | tr -dc 0-9) < 380000000))
on all pull $remote
on all restore big --to big
diff -r tree1 big
on all verify

echo "a damaged object is refused"
for pack in $(s3 "team?list-type=2&prefix=cairn%2Fpacks%2F" | grep -o 'cairn/packs/[a-z0-9]*.pack'); do
  s3 "team/$pack" -X PUT -d damaged
done
refuses missing on fresh pull $remote --stash tree2
on fresh verify
