#!/usr/bin/env bash
# Runs each fuzz target whose name matches a pattern, for a time: fuzz.sh 10s .
set -uo pipefail
cd "$(dirname "$0")/.."

status=0
while IFS=: read -r file declaration; do
	target=${declaration#func }
	[[ $target =~ $2 ]] || continue
	echo "$target in ${file%/*}"
	# Shrinking each new input would otherwise take up a short run.
	go test -run '^$' -fuzz "^$target\$" -fuzztime "$1" -fuzzminimizetime 10x "./${file%/*}" </dev/null || status=1
done < <(grep -rEo --include='*_test.go' '^func Fuzz\w+' cmd pkg services | sort)
exit $status
