#!/bin/bash
# A really full file system, and a read-only one. Needs cairn, and the right to mount: root, or `unshare -rm`.
source "$(dirname "$0")/common.sh"

cd "$scratch" || exit
mkdir disk tree
mount -t tmpfs -o size=8m tmpfs disk
trap 'cd /; umount "$scratch/disk"; rm -rf "$scratch"' EXIT
export CAIRN_STORE=$scratch/disk/store
echo needle >tree/kept
head -c 3000000 /dev/urandom >spare
head -c 9000000 /dev/urandom >large
cairn save tree --name kept --index
spare=$(cairn save spare)
blob=$(cairn cas add tree/kept)
hook() { echo "{\"hook_event_name\":\"$1\",\"cwd\":\"$scratch/tree\"}" | cairn hook claude 2>&1; }
test -z "$(hook UserPromptSubmit)"

refuses "no space left" cairn save large
refuses "no space left" cairn cas add large
test -z "$(ls "$CAIRN_STORE/_stage")"
cat /dev/zero >disk/filler 2>/dev/null || true
refuses "no space left" cairn evo add --subject plan --content text
refuses "no space left" cairn ttl kept 1d
refuses "no space left" cairn restore "$spare" --to disk/copy
echo new >tree/new
long_failure() { TMPDIR=$scratch cairn run -- sh -c 'seq 9999; exit 5' || test $? = 5; }
long_failure | grep "exit 5, 9999 lines"
test -z "$(hook PostToolUse)"
(cd tree && cairn timeline | grep "gap.*the disk was full")
cairn drop "$spare" --force
test -z "$(hook Stop)"
(cd tree && cairn undo --all && cairn timeline | grep "a checkpoint is missing")
cairn evo add --subject plan --content text
# The hook made the tree a project, which took the stash over and has yet to index it. The blob has the same
# text, which a search shows once.
cairn search needle --kind stash --wait | grep kept:1
cairn vacuum
cairn verify

mount -o remount,ro disk
refuses read-only cairn cas add large
refuses read-only cairn save tree
refuses read-only cairn vacuum
id=$(long_failure | grep -o 'run-[0-9a-f]*')
TMPDIR=$scratch cairn cas get "$id" - | cmp - <(seq 9999)
test -z "$(hook UserPromptSubmit)"
test "$(cairn cas get "$blob" -)" = needle
test "$(cairn evo list)" = plan
cairn search needle --kind stash | grep kept:1
cairn restore kept --to copy
diff -r tree copy
cairn verify
