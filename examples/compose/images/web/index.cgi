#!/bin/sh
# Shows the entries and counts the visit. A POST adds an entry first.
set -e
[ "$REQUEST_METHOD" != POST ] || head -c "${CONTENT_LENGTH:-0}" | sign
entries=$(psql --no-align --tuples-only --command='SELECT text FROM entries ORDER BY id')
visits=$(REDISCLI_AUTH=$REDIS_PASSWORD redis-cli -e -h cache incr visits)
printf 'Content-Type: text/plain\r\n\r\n%s, visit %s\n%s\n' "$TITLE" "$visits" "$entries"
