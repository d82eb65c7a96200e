#!/bin/bash
# The tarball has every file of the repository, apart from git's and CI's own.
# shellcheck disable=SC2154 # Variables come from "make check".
set -euo pipefail
# shellcheck source=test/verdicts.sh
. "$abs_top_srcdir/test/verdicts.sh"
if [ ! -e "$abs_top_srcdir/.git" ] || ! tracked=$(git -C "$abs_top_srcdir" ls-files -- ':!.git*' ':!.ci'); then
  skip "this is not a git checkout"
fi

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
$MAKE -s -C "$abs_top_builddir" distdir distdir="$scratch/tarball"
missing=$(comm -23 <(sort <<<"$tracked") <(find "$scratch/tarball" -type f -printf '%P\n' | sort))
[ -z "$missing" ] || fail "no Makefile.mk lists these: $missing"
