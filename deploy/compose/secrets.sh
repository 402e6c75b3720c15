#!/bin/sh
# Generates the deployment key and the API token, once per volume.
set -eu
for name in key token; do
	if [ ! -s "/secrets/$name" ]; then
		head -c 32 /dev/urandom | od -An -v -tx1 | tr -d ' \n' >"/secrets/$name.new"
		chmod 444 "/secrets/$name.new"
		mv "/secrets/$name.new" "/secrets/$name"
	fi
done
