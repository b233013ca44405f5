#!/bin/bash
# Installs cairn away from the checkout, and runs the main job with it: install.sh git|path|package [FLAG...]
# The flags are for `cargo install`.
repository=$(cd "$(dirname "$0")/../.." && pwd)
source "$repository/proofs/peers/common.sh"

# The dependencies are not built again for each way.
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$repository/target}
install=(cargo install --root "$scratch" --quiet "${@:2}")
case $1 in
git) "${install[@]}" --git "file://$repository" cairn ;;
path) "${install[@]}" --path "$repository/drivers" ;;
package)
  (cd "$repository" && cargo package --workspace --exclude cairn-proofs --no-verify --allow-dirty --quiet)
  for crate in "$CARGO_TARGET_DIR"/package/*.crate; do tar xzf "$crate" -C "$scratch"; done
  cd "$scratch"/cairn-[0-9]* || exit
  patch="patch.crates-io.cairn-core.path='$(echo "$scratch"/cairn-core-*)'"
  # The lock file expects cairn-core from the registry. This changes nothing else in it.
  cargo update --workspace --quiet --config "$patch"
  "${install[@]}" --path . --config "$patch"
  ;;
*) exit 2 ;;
esac

mkdir "$scratch/project"
cd "$scratch/project" || exit
export HOME=$scratch PATH=$scratch/bin:$PATH
echo "one needle" >file
cairn save . --index
echo changed >file
cairn restore latest --to .
cairn search needle | grep file:1
cairn docs show mcp/overview | grep '^# '
echo '{"jsonrpc":"2.0","id":1,"method":"ping"}' | cairn mcp | grep result
if [[ $* == *--no-default-features* ]]; then
  refuses "built without" cairn push s3://bucket/prefix
  CAIRN_EMBEDDER=local refuses "built without" cairn analyze latest
fi
