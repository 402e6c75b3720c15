#!/bin/sh
# Shows that TestViews catches faults: plants each in a copy of one file, which
# only the compiler sees, and expects the test to fail. Needs POSTGRES_URL.
set -eu
root=$(cd "$(dirname "$0")/../.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# plant DESCRIPTION FILE SED-SCRIPT
plant() {
	sed "$3" "$root/$2" >"$scratch/faulty.go"
	if cmp -s "$root/$2" "$scratch/faulty.go"; then
		echo "$2 no longer has the line to change for: $1" >&2
		exit 1
	fi
	printf '{"Replace": {"%s": "%s"}}' "$root/$2" "$scratch/faulty.go" >"$scratch/overlay.json"
	seed=$(go -C "$root/test" test -count=1 -overlay "$scratch/overlay.json" -run TestViews ./sqltest | grep -o -m 1 'SQLTEST_SEED=[0-9]*') || {
		echo "not caught: $1" >&2
		exit 1
	}
	echo "caught at $seed: $1"
}

plant "a moved row stays under its old index key" pkg/join/lookup.go \
	's/if len(l.was) > 0 {/if len(l.was) > 0 \&\& c.Deleted {/'
plant "MIN, MAX and DISTINCT drop a value when one of its two rows goes" pkg/sql/agg/state.go \
	's/count += sign; count == 0/count += sign; sign < 0/'
plant "a NULL join key matches NULL" pkg/sql/lower/render.go \
	's/if v.IsNull() {/if false {/'
