#!/bin/sh
# Installs the jars pinned in pom.xml beside the local stack's programs, compiles
# the two joiners, and prints the folder that holds them. Each step runs once per version of its files.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
tools=$("$here/../stack/tools/install.sh")
peers=$(dirname "$tools")/peers-$(cksum <"$here/pom.xml" | cut -d' ' -f1)

mkdir -p "$peers"
if command -v flock >/dev/null; then
	exec 9>"$peers/lock"
	flock 9
fi

# copy PROFILE FOLDER [MAVEN ARGUMENT]
copy() {
	[ ! -e "$peers/.$1" ] || return 0
	echo "Installing the jars of $1 into $peers" >&2
	cp "$here/pom.xml" "$peers"
	PATH=$PATH:$tools/bin mvn --batch-mode --quiet --file "$peers/pom.xml" --activate-profiles "$1" \
		dependency:copy-dependencies -DincludeScope=runtime -DoutputDirectory="$peers/$2" ${3:+"$3"} >&2
	touch "$peers/.$1"
}
copy connect connect
copy debezium plugins/debezium -DexcludeGroupIds=org.apache.kafka,org.slf4j
copy mongodb plugins/mongodb -DexcludeGroupIds=org.apache.kafka,org.slf4j
copy streams streams
copy flink flink

# MongoDB's jar does not list its connectors, and a worker that has to scan for them is slow to start.
listing=$peers/plugins/mongodb/listing.jar
if [ ! -e "$listing" ]; then
	services=$peers/listing/META-INF/services
	mkdir -p "$services"
	echo com.mongodb.kafka.connect.MongoSinkConnector >"$services/org.apache.kafka.connect.sink.SinkConnector"
	echo com.mongodb.kafka.connect.MongoSourceConnector >"$services/org.apache.kafka.connect.source.SourceConnector"
	"$tools/bin/jar" --create --file "$listing" -C "$peers/listing" .
fi

sources=$(cat "$here"/java/*.java | cksum)
if [ "$sources" != "$(cat "$peers/.sources" 2>/dev/null)" ]; then
	"$tools/bin/javac" -nowarn -proc:none -d "$peers/classes" -cp "$peers/streams/*:$peers/flink/*" "$here"/java/*.java >&2
	echo "$sources" >"$peers/.sources"
fi
echo "$peers"
