#!/bin/bash
# Installs cairn away from the checkout, and runs the main job with it: install.sh git|package|small
repository=$(cd "$(dirname "$0")/../.." && pwd)
source "$repository/proofs/peers/common.sh"

# The dependencies are not built again for each way.
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$repository/target}
install=(cargo install --root "$scratch" --quiet "${@:2}")
case $1 in
git) "${install[@]}" --locked --git "file://$repository" cairn ;;
small) "${install[@]}" --locked --path "$repository/drivers" --no-default-features ;;
package)
  (cd "$repository" && cargo package --workspace --exclude cairn-proofs --no-verify --quiet)
  for crate in "$CARGO_TARGET_DIR"/package/*.crate; do tar xzf "$crate" -C "$scratch"; done
  core=$(echo "$scratch"/cairn-core-*)
  "${install[@]}" --path "$scratch"/cairn-[0-9]* --config "patch.crates-io.cairn-core.path='$core'"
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
if [[ $1 == small ]]; then
  refuses "built without" cairn push s3://bucket/prefix
  CAIRN_EMBEDDER=local refuses "built without" cairn analyze latest
fi
